//! The environment that makes the program's GPU runtimes load the agent.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use super::api::Injection;
use super::apis::TracedApis;
use super::workspace::AGENT_FILE;
use crate::profile::Notice;

/// The variables to set for the program. The user's own entries are kept.
pub(super) fn environment(apis: &TracedApis, agent: &Path) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    for &injection in apis.entries().iter().flat_map(|api| api.injection) {
        match injection {
            Injection::Single { name } => {
                if users_own(name).is_none() {
                    variables.push((name, agent.into()));
                }
            }
            Injection::List { name, place } => {
                let mut entries: Vec<_> =
                    users_own(name).iter().flat_map(env::split_paths).collect();
                entries.insert(place.min(entries.len()), agent.into());
                if let Ok(list) = env::join_paths(entries) {
                    variables.push((name, list));
                }
            }
            Injection::Words { name } => {
                let mut words = quoted_if_needed(agent);
                if let Some(own) = users_own(name) {
                    words.extend([" ".into(), own]);
                }
                variables.push((name, words));
            }
            Injection::Fixed { name, value } => variables.push((name, value.into())),
        }
    }
    variables
}

/// What goes untraced because another tool has taken a variable that holds only one.
pub(super) fn conflicts(apis: &TracedApis) -> Vec<Notice> {
    let mut notices = Vec::new();
    for api in apis.entries() {
        for injection in api.injection {
            if let Injection::Single { name } = injection
                && let Some(tool) = users_own(name)
                // Under another recorder, the census tells whether the API was used at all.
                && !Path::new(&tool).ends_with(AGENT_FILE)
            {
                let cause =
                    format!("{name} already names another tool, so {} is not traced", api.name);
                notices.push(Notice::Incomplete { cause });
            }
        }
    }
    notices
}

fn quoted_if_needed(path: &Path) -> OsString {
    if !path.to_string_lossy().contains(' ') {
        return path.into();
    }
    OsString::from_iter(["\"".as_ref(), path.as_os_str(), "\"".as_ref()])
}

fn users_own(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
