fn main() -> std::process::ExitCode {
    skyline::main()
}
