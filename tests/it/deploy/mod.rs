//! All of `docker/` that can be checked without a container engine.
//!
//! A test that needs a program has `with_PROGRAM` in its name, by which `scripts/test` can leave it out.

mod health;
mod image;
mod manifests;
mod monitoring;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Process, cached};

fn in_docker(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("docker").join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(in_docker(path)).unwrap_or_else(|error| panic!("could not read {path}: {error}"))
}

/// From PATH, or else from where `scripts/stack tools` puts it. It runs in `docker/`.
fn tool(name: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([cached("tools/bin")]);
    let program = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    let mut command = Command::new(program.unwrap_or_else(|| panic!("{name} is missing: run scripts/stack tools")));
    command.current_dir(in_docker(""));
    command
}

/// What a program prints, provided that it succeeds.
#[track_caller]
fn output(command: &mut Command) -> String {
    Process::spawn(command).expect_exit(0).stdout()
}
