//! `--own`: installed Python packages whose lines count as the user's.

use gpuscope::Result;
use gpuscope::analysis::Profile;
use gpuscope::text::printable;

use crate::output::tell;

/// pip's name for a package has hyphens where its folder has underscores.
pub fn folder_of(name: &str) -> Result<String> {
    Ok(name.replace('-', "_").replace('.', "/"))
}

pub fn tell_of_unseen(folders: &[String], profile: &Profile) {
    let catalog = &profile.catalog;
    for folder in folders {
        let starts = [format!("./{folder}/"), format!("./{folder}.py")];
        let mut files = catalog.frames.values().filter_map(|frame| catalog.text_of(frame.file));
        if !files.any(|file| starts.iter().any(|start| file.starts_with(start))) {
            let name = printable(folder);
            tell(format_args!("--own: no stack has a file of {name}. Name it as `import` does"));
        }
    }
}
