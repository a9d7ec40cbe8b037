//! People publish profiles and fixtures, and build options and messages often hold paths.

use std::path::PathBuf;
use std::sync::LazyLock;

/// Takes the home folder and the user's name out of texts.
#[derive(Clone)]
pub struct Scrubber {
    /// The longest first, since one can lie inside another.
    homes: Vec<String>,
    names: Vec<String>,
    /// Its names, without their last slash. None under which a path could still show a home folder.
    #[cfg_attr(not(feature = "record"), expect(dead_code))]
    working_folders: Vec<String>,
    #[cfg_attr(not(feature = "record"), expect(dead_code))]
    own_packages: Vec<String>,
}

impl Scrubber {
    /// For the user who runs this process.
    pub(crate) fn of_this_user() -> &'static Self {
        static SCRUBBER: LazyLock<Scrubber> = LazyLock::new(Scrubber::look_up);
        &SCRUBBER
    }

    fn look_up() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let mut homes = vec![variable("HOME")];
        let mut names = vec![variable("USER"), variable("LOGNAME"), variable("SUDO_USER")];
        // Batch jobs and containers often have none of these variables.
        if let Some((name, home)) = account() {
            names.push(name);
            homes.push(home);
        }
        // On clusters the home folder is often a link, and programs pass on where it leads.
        if let Ok(target) = std::fs::canonicalize(&homes[0]) {
            homes.push(target.to_string_lossy().into_owned());
        }
        for home in &mut homes {
            home.truncate(home.trim_end_matches('/').len());
        }
        homes.retain(|home| !home.is_empty());
        homes.sort_by_key(|home| std::cmp::Reverse(home.len()));
        // `root` names no one, and is a common word in paths and in code.
        names.retain(|name| !name.is_empty() && name != "root");
        let physical = std::env::current_dir().ok();
        // A shell that came in through a link has that name for it, and so has `PYTHONPATH=$PWD`.
        let linked = std::env::var_os("PWD").map(PathBuf::from);
        let linked =
            linked.filter(|path| path.is_absolute() && path.canonicalize().ok() == physical);
        let working_folders = physical
            .into_iter()
            .chain(linked)
            .map(|folder| folder.to_string_lossy().trim_end_matches('/').to_owned())
            .filter(|folder| !folder.is_empty())
            .filter(|folder| !homes.iter().any(|home| home.starts_with(&format!("{folder}/"))))
            .collect();
        Self { homes, names, working_folders, own_packages: Vec::new() }
    }

    /// One that names the files of these installed packages as if they were in the working folder.
    #[cfg(all(feature = "record", target_os = "linux"))]
    pub(crate) fn with_own_packages(&self, packages: &[String]) -> Self {
        Self { own_packages: packages.to_vec(), ..self.clone() }
    }

    /// Scrubs the paths in a name that the program chose. Its other words stay, even if the user
    /// is called `test` or `train`.
    #[inline]
    pub fn scrub_paths(&self, text: &mut String) {
        if !text.contains('/') {
            return;
        }
        let mut scrubbed = String::with_capacity(text.len());
        for piece in self.without_homes(text).split_inclusive(char::is_whitespace) {
            if piece.contains('/') {
                scrubbed += &self.without_names(piece);
            } else {
                scrubbed += piece;
            }
        }
        *text = scrubbed;
    }

    /// Scrubs the path of a source file. One inside the working folder begins with `./`, so that it
    /// is short, and the same in every checkout.
    #[cfg(feature = "record")]
    pub(crate) fn scrub_source_file(&self, path: &mut String) {
        if let Some((_, inside)) = path.rsplit_once("-packages/") {
            let mut rests = self.own_packages.iter().filter_map(|name| inside.strip_prefix(name));
            if rests.any(|rest| rest.starts_with('/') || rest == ".py") {
                *path = format!("./{inside}");
                return;
            }
        }
        let mut insides = self.working_folders.iter().filter_map(|it| path.strip_prefix(it));
        if let Some(inside) = insides.find(|inside| inside.starts_with('/')) {
            // `python ./train.py` leaves its dot in the path.
            *path = format!(".{}", inside.replace("/./", "/"));
            return;
        }
        if path.contains('/') {
            self.scrub(path);
        }
    }

    /// Scrubs every word of a text.
    #[cfg(feature = "record")]
    pub fn scrub(&self, text: &mut String) {
        *text = self.without_names(&self.without_homes(text));
    }

    fn without_homes(&self, text: &str) -> String {
        let is_in_name = |next: char| next.is_alphanumeric() || "-_.".contains(next);
        let is_whole = |_: &str, after: &str| !after.starts_with(is_in_name);
        self.homes.iter().fold(text.into(), |text, home| replace_if(&text, home, "~", is_whole))
    }

    fn without_names(&self, text: &str) -> String {
        let is_whole = |before: &str, after: &str| {
            // A flag runs into its value, as in `-Dalice`.
            let is_after_flag = before.ends_with("-D") || before.ends_with("-I");
            let starts_word = is_after_flag || !before.ends_with(char::is_alphanumeric);
            starts_word && !after.starts_with(char::is_alphanumeric)
        };
        self.names.iter().fold(text.into(), |text, name| replace_if(&text, name, "user", is_whole))
    }
}

/// The user's name and home folder, as the system has them.
#[cfg(target_os = "linux")]
fn account() -> Option<(String, String)> {
    let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??;
    Some((account.name, account.dir.to_string_lossy().into_owned()))
}

#[cfg(not(target_os = "linux"))]
fn account() -> Option<(String, String)> {
    None
}

/// Replaces `private` wherever `is_whole` accepts the texts before and after it.
fn replace_if(
    text: &str,
    private: &str,
    public: &str,
    is_whole: impl Fn(&str, &str) -> bool,
) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(private) {
        let end = start + private.len();
        if is_whole(&text[..start], &text[end..]) {
            replaced += &text[copied..start];
            replaced += public;
            copied = end;
        }
    }
    replaced + &text[copied..]
}
