//! Builds the agent library, which travels inside the executable: `cargo install` installs nothing else.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=backends/agent");
    if env::var_os("CARGO_FEATURE_RECORD").is_some() && env::var("CARGO_CFG_TARGET_OS")? == "linux"
    {
        println!("cargo::rustc-env=GPUSCOPE_AGENT={}", build_agent()?.display());
    }
    Ok(())
}

fn build_agent() -> Result<PathBuf, Box<dyn Error>> {
    let source = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace = Path::new(&env::var("OUT_DIR")?).join("agent");
    let target = env::var("TARGET")?;
    fs::create_dir_all(&workspace)?;
    let manifest = fs::read_to_string(source.join("backends/agent/manifest.toml"))?;
    let root = source.join("backends/agent/lib.rs").display().to_string();
    fs::write(
        workspace.join("Cargo.toml"),
        format!("{manifest}path = \"{}\"\n", root.replace('\\', "\\\\").replace('"', "\\\"")),
    )?;

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--release", "--offline", "--target", &target, "--target-dir", "target"]);
    // Loaders close what they open, while the agent's threads and hooks live on.
    cargo.args(["--", "-Clink-arg=-Wl,-z,nodelete"]);
    cargo.current_dir(&workspace).env("CARGO_BUILD_BUILD_DIR", "target");
    // Flags meant for this build, such as coverage or lints, must not reach users' programs.
    for variable in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_FEATURE_RECORD"]
    {
        cargo.env_remove(variable);
    }

    // `cargo install` ignores the lock file, and then other versions than it names were downloaded.
    let lock = workspace.join("Cargo.lock");
    if fs::copy(source.join("Cargo.lock"), &lock).is_err() || !cargo.status()?.success() {
        let _ = fs::remove_file(&lock);
        if !cargo.status()?.success() {
            return Err("the agent did not build".into());
        }
    }
    Ok(workspace.join(format!("target/{target}/release/libgpuscope_agent.so")))
}
