//! People publish profiles and fixtures, and build options and messages often hold paths.

/// Takes the home folder and the user's name out of the paths in a text.
#[derive(Clone, Default)]
pub struct Scrubber {
    /// Each private piece of a path, and what stands in for it.
    replacements: Vec<(String, &'static str)>,
}

impl Scrubber {
    /// For the user who runs this process.
    pub(super) fn of_this_user() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let mut homes = vec![variable("HOME")];
        let mut names = vec![variable("USER"), variable("LOGNAME"), variable("SUDO_USER")];
        // Batch jobs and containers often have none of these variables.
        #[cfg(target_os = "linux")]
        if let Ok(Some(account)) = nix::unistd::User::from_uid(nix::unistd::getuid()) {
            homes.push(account.dir.to_string_lossy().into_owned());
            names.push(account.name);
        }
        // On clusters the home folder is often a link, and programs pass on where it leads.
        if let Ok(target) = std::fs::canonicalize(&homes[0]) {
            homes.push(target.to_string_lossy().into_owned());
        }
        homes.sort_by_key(|home| std::cmp::Reverse(home.len()));

        let mut replacements = Vec::new();
        replacements.extend(homes.iter().map(|home| (home.trim_end_matches('/').into(), "~")));
        replacements.extend(names.iter().map(|name| (format!("/{name}"), "/user")));
        replacements.retain(|(private, _): &(String, _)| private.len() > 1);
        replacements.dedup();
        Self { replacements }
    }

    /// Scrubs a text that may hold paths.
    #[inline]
    pub fn scrub(&self, text: &mut String) {
        if !text.contains('/') {
            return;
        }
        for (private, public) in &self.replacements {
            if text.contains(private) {
                *text = replace_whole_name(text, private, public);
            }
        }
    }
}

/// Replaces `private` wherever it is not the start of a longer name.
fn replace_whole_name(text: &str, private: &str, public: &str) -> String {
    let is_part_of_name = |next: char| next.is_alphanumeric() || "-_.".contains(next);
    let mut pieces = text.split(private);
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for rest in pieces {
        replaced += if rest.starts_with(is_part_of_name) { private } else { public };
        replaced += rest;
    }
    replaced
}
