use std::process::ExitCode;

fn main() -> ExitCode {
    capi_pacer::cli::main()
}
