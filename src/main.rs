fn main() -> std::process::ExitCode {
    pgratchet::main()
}
