//! `cargo bench --features benchmarks --bench engine [-- NAME...]`

fn main() -> std::process::ExitCode {
    skyline::benchmarks::main()
}
