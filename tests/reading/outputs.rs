//! Output files appear whole or not at all, and leave a live profile alone.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use gpuscope::store::FileSink;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::build::{Build, varied};
use crate::common::{failure, gpuscope, succeed};
use crate::folder;

/// Whether a process has written to a file in `folder`, named or not.
fn is_writing_in(pid: u32, folder: &Path) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    descriptors.flatten().any(|entry| {
        let is_there = fs::read_link(entry.path()).is_ok_and(|file| file.starts_with(folder));
        is_there && fs::metadata(entry.path()).is_ok_and(|file| file.len() > 0)
    })
}

#[test]
fn an_interrupted_export_leaves_the_folder_as_it_was() {
    let [inputs, outputs] = [folder(), folder()];
    let mut build = Build::new();
    for index in 0..200_000 {
        build.run(1, "k", index * 1000, index * 1000 + 500);
    }
    let profile = build.save(&inputs, "a.gscope");
    let output = outputs.path().canonicalize().unwrap().join("a.jsonl");
    fs::write(&output, "before").unwrap();
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut export =
            gpuscope().arg("export").arg(&profile).arg("-o").arg(&output).spawn().unwrap();
        while !is_writing_in(export.id(), output.parent().unwrap()) {
            assert_eq!(export.try_wait().unwrap(), None);
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        kill(Pid::from_raw(export.id() as i32), signal).unwrap();
        assert_eq!(export.wait().unwrap().signal(), Some(signal as i32));
        assert_eq!(outputs.path().read_dir().unwrap().count(), 1);
        assert_eq!(fs::read_to_string(&output).unwrap(), "before");
    }
}

#[test]
fn a_profile_is_replaced_only_once_its_recorder_has_let_go() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    let live = folder.path().join("live.gscope");
    fs::write(&live, "recording").unwrap();
    fs::set_permissions(&live, fs::Permissions::from_mode(0o640)).unwrap();
    let recorder = File::options().write(true).open(&live).unwrap();
    recorder.try_lock().unwrap();
    let mut export = gpuscope();
    export.arg("export").arg(&profile).arg("-o").arg(&live);
    assert!(failure(&mut export, 1).contains("a recorder is writing this file"));
    assert!(FileSink::create(&live).is_err());
    assert_eq!(fs::read_to_string(&live).unwrap(), "recording");

    recorder.unlock().unwrap();
    succeed(&mut export);
    assert_eq!(fs::metadata(&live).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(crate::report(&[&live], &[])["dropped"], 3);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}
