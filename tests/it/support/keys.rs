//! Keys and certificates for loopback.

use std::path::Path;
use std::process::Command;

/// Makes `NAME.key`, `NAME.crt`, and `NAME.pem` with both.
pub fn self_sign(folder: &Path, name: &str) {
    let flags = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
    );
    let output = Command::new("openssl").args(flags.split(' ')).current_dir(folder).output().expect("run openssl");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let both = ["key", "crt"].map(|kind| std::fs::read(folder.join(format!("{name}.{kind}"))).unwrap());
    std::fs::write(folder.join(format!("{name}.pem")), both.concat()).unwrap();
}
