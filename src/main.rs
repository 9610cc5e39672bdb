//! The `shardspread` binary.

fn main() -> std::process::ExitCode {
    shardspread::main()
}
