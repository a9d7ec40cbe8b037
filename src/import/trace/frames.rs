//! Python's frames and PyTorch's modules, from the texts that torch.profiler gives them.

use std::rc::Rc;

use foldhash::HashMap;

use super::limits;
use super::output::Output;
use super::texts::TextId;
use crate::Result;
use crate::profile::{FrameId, LabelId, StackId, StackInterner};

/// Modules, from the outermost to the innermost.
pub type Modules = Rc<[LabelId]>;

#[derive(Default)]
pub struct Frames {
    interner: StackInterner,
    /// Each with the label of its function.
    frames: HashMap<TextId, (FrameId, LabelId)>,
    listed_stacks: HashMap<TextId, StackId>,
    newest_stack: StackId,
}

impl Frames {
    /// The stack in which `prefix` has called the frame `name`, and the label of its function.
    pub fn call(
        &mut self,
        prefix: StackId,
        name: TextId,
        output: &mut Output<'_>,
    ) -> Result<(StackId, LabelId)> {
        let (frame, function) = match self.frames.get(&name) {
            Some(&known) => known,
            None => self.define(name, output)?,
        };
        let stack = self.interner.stack(prefix, frame, &mut output.batch);
        if stack > self.newest_stack {
            self.newest_stack = stack;
            output.texts.budget.spend(limits::ENTRY_BYTES)?;
        }
        Ok((stack, function))
    }

    /// The stack of a `Call stack` argument, which has the innermost frame first.
    pub fn listed(&mut self, list: TextId, output: &mut Output<'_>) -> Result<StackId> {
        if let Some(&stack) = self.listed_stacks.get(&list) {
            return Ok(stack);
        }
        let mut stack = StackId(0);
        for name in output.texts.get(list).clone().rsplit(';').filter(|name| !name.is_empty()) {
            let name = output.texts.intern(name.trim())?;
            stack = self.call(stack, name, output)?.0;
            output.send_if_full()?;
        }
        self.listed_stacks.insert(list, stack);
        Ok(stack)
    }

    fn define(&mut self, name: TextId, output: &mut Output<'_>) -> Result<(FrameId, LabelId)> {
        let text = output.texts.get(name).clone();
        // A built-in function has no place.
        let (file, line, function) = place_and_function(&text).unwrap_or(("", 0, &text));
        let function = output.label_of(function)?;
        let file = output.label_of(&without_home(file))?;
        let frame = self.interner.frame(function, file, line, &mut output.batch);
        self.frames.insert(name, (frame, function));
        Ok((frame, function))
    }
}

/// Takes `train.py(12): step` apart.
fn place_and_function(frame: &str) -> Option<(&str, u32, &str)> {
    let (place, function) = frame.rsplit_once("): ")?;
    let (file, line) = place.rsplit_once('(')?;
    Some((file, line.parse().ok()?, function))
}

/// A home folder names its user. It is that of another machine, so it is known only by its shape.
fn without_home(path: &str) -> String {
    let slashed = path.replace('\\', "/");
    let parts: Vec<&str> = slashed.split('/').collect();
    let is_absolute = parts[0].is_empty() || parts[0].ends_with(':');
    let is_homes = |part: &&str| matches!(*part, "home" | "homes" | "Users" | "users");
    let home_parts = match parts.iter().position(is_homes) {
        _ if slashed.starts_with("/root/") => 2,
        Some(index) if is_absolute && index + 2 < parts.len() => index + 2,
        _ => return path.into(),
    };
    format!("~/{}", parts[home_parts..].join("/"))
}

/// The modules of a `Module Hierarchy` argument, such as `TOP(Net)::forward.fc(Linear)::forward`.
pub fn listed_modules(list: TextId, output: &mut Output<'_>) -> Result<Modules> {
    let mut modules = Vec::new();
    for call in output.texts.get(list).clone().split('.') {
        let module = call.split_once("::").map_or(call, |(module, _method)| module);
        // `SELF` is a module's call of another of its own methods.
        if module.ends_with(')') && !module.starts_with("SELF(") {
            modules.push(output.label_of(module)?);
            check_depth(modules.len())?;
        }
    }
    Ok(modules.into())
}

pub fn with_inner(modules: &Modules, inner: LabelId) -> Result<Modules> {
    check_depth(modules.len() + 1)?;
    Ok(modules.iter().copied().chain([inner]).collect())
}

fn check_depth(depth: usize) -> Result<()> {
    limits::check(depth, limits::MAX_MODULE_DEPTH, "modules inside one another")
}
