//! Finds the functions and the variables of a PTX module. Instructions are not parsed.

use foldhash::{HashMap, HashSet};

use super::tokens::Tokens;
use crate::{Error, Result};

/// The declarations of one module.
#[derive(Default)]
pub struct Module<'a> {
    pub target: Option<&'a str>,
    pub items: Vec<Item<'a>>,
    places: HashMap<&'a str, usize>,
}

/// A function, or a variable in shared or local memory.
#[derive(Default)]
pub struct Item<'a> {
    pub name: &'a str,
    /// Set for a kernel that has a body.
    pub argument_bytes: Option<u64>,
    pub shared: Layout,
    pub local: Layout,
    /// It calls through a pointer, so what it reaches is unknown.
    pub calls_indirectly: bool,
    /// The items that its body names.
    pub uses: Vec<usize>,
}

/// The room that variables take, one after the other.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub bytes: u64,
    alignment: u64,
}

impl Layout {
    pub fn append(&mut self, next: Self) {
        if next.bytes > 0 {
            let start = self.bytes.checked_next_multiple_of(next.alignment.max(1));
            self.bytes = start.unwrap_or(u64::MAX).saturating_add(next.bytes);
            self.alignment = self.alignment.max(next.alignment);
        }
    }
}

impl<'a> Module<'a> {
    /// Reads from one `.version` up to the next.
    pub fn parse(tokens: &mut Tokens<'a>) -> Result<Self> {
        let mut module = Self::default();
        tokens.eat(".version");
        while let Some(token) = tokens.peek().filter(|token| *token != ".version") {
            tokens.next();
            match token {
                ".target" => module.target = module.target.or(Some(tokens.expect_any()?)),
                ".entry" | ".func" => module.function(token == ".entry", tokens)?,
                ".shared" | ".local" => variables(tokens, |name, layout| {
                    let place = module.place_of(name);
                    *module.items[place].space(token) = layout;
                })?,
                "{" => skip_group(tokens, "{", "}")?,
                _ => {}
            }
        }
        match module.target {
            Some(_) => Ok(module),
            None => Err(Error::invalid_argument("the module has no .target")),
        }
    }

    fn place_of(&mut self, name: &'a str) -> usize {
        *self.places.entry(name).or_insert_with(|| {
            self.items.push(Item { name, ..Item::default() });
            self.items.len() - 1
        })
    }

    fn function(&mut self, is_kernel: bool, tokens: &mut Tokens<'a>) -> Result<()> {
        // Attributes and results come before the name.
        let name = loop {
            match tokens.expect_any()? {
                "(" => skip_group(tokens, "(", ")")?,
                directive if directive.starts_with('.') => {}
                name => break name,
            }
        };
        let place = self.place_of(name);
        let mut arguments = Layout::default();
        if tokens.eat("(") {
            match is_kernel {
                true => arguments = parameters(tokens)?,
                false => skip_group(tokens, "(", ")")?,
            }
        }
        loop {
            match tokens.expect_any()? {
                ".pragma" => while tokens.expect_any()? != ";" {},
                ";" => return Ok(()),
                "{" => break,
                _ => {}
            }
        }
        let argument_bytes = is_kernel.then_some(arguments.bytes);
        self.items[place] = Item { name, argument_bytes, ..self.body(tokens)? };
        Ok(())
    }

    fn body(&self, tokens: &mut Tokens<'a>) -> Result<Item<'a>> {
        let mut item = Item::default();
        let mut own_variables = HashSet::default();
        let (mut depth, mut is_in_instruction) = (1usize, false);
        while depth > 0 {
            let token = tokens.expect_any()?;
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                ";" => is_in_instruction = false,
                // In `ld.shared` the word qualifies an instruction, and declares nothing.
                ".shared" | ".local" if !is_in_instruction => variables(tokens, |name, layout| {
                    own_variables.insert(name);
                    item.space(token).append(layout);
                })?,
                ".callprototype" | ".calltargets" => item.calls_indirectly = true,
                _ if token.starts_with(['.', '%']) => {}
                _ if token
                    .starts_with(|first: char| first.is_alphabetic() || "_$".contains(first)) =>
                {
                    // Labels, and the words of `.loc`, begin no instruction.
                    is_in_instruction |= tokens.is_before_dot();
                    let place = self.places.get(token).filter(|_| !own_variables.contains(token));
                    item.uses.extend(place);
                }
                _ => {}
            }
        }
        item.uses.sort_unstable();
        item.uses.dedup();
        Ok(item)
    }
}

impl Item<'_> {
    fn space(&mut self, directive: &str) -> &mut Layout {
        if directive == ".shared" { &mut self.shared } else { &mut self.local }
    }
}

fn skip_group(tokens: &mut Tokens, open: &str, close: &str) -> Result<()> {
    let mut depth = 1usize;
    while depth > 0 {
        let token = tokens.expect_any()?;
        depth = depth + usize::from(token == open) - usize::from(token == close);
    }
    Ok(())
}

fn parameters(tokens: &mut Tokens) -> Result<Layout> {
    let mut all = Layout::default();
    while !tokens.eat(")") {
        let element = element(tokens)?;
        all.append(named(tokens, element)?.1);
        tokens.eat(",");
    }
    Ok(all)
}

/// Reads a declaration after its state space: `.align 4 .b8 a[16], b[4][4]`.
fn variables<'a>(tokens: &mut Tokens<'a>, mut add: impl FnMut(&'a str, Layout)) -> Result<()> {
    let element = element(tokens)?;
    loop {
        let (name, layout) = named(tokens, element)?;
        add(name, layout);
        if !tokens.eat(",") {
            return Ok(());
        }
    }
}

/// Reads the directives before a name.
fn element(tokens: &mut Tokens) -> Result<Layout> {
    let (mut bytes, mut lanes, mut alignment, mut is_pointer) = (None, 1, None, false);
    while let Some(directive) = tokens.peek().and_then(|token| token.strip_prefix('.')) {
        tokens.next();
        match directive {
            "ptr" => is_pointer = true,
            // After `.ptr` it is the alignment of what is pointed at.
            "align" if is_pointer => drop(tokens.expect_number()?),
            "align" => alignment = Some(tokens.expect_number()?),
            "v2" => lanes = 2,
            "v4" => lanes = 4,
            "v8" => lanes = 8,
            "b8" | "u8" | "s8" => bytes = Some(1),
            "b16" | "u16" | "s16" | "f16" | "bf16" => bytes = Some(2),
            "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => bytes = Some(4),
            "b64" | "u64" | "s64" | "f64" | "texref" | "samplerref" | "surfref" => bytes = Some(8),
            "b128" => bytes = Some(16),
            _ => {}
        }
    }
    let bytes =
        lanes * bytes.ok_or_else(|| Error::invalid_argument("a variable has no known type"))?;
    Ok(Layout { bytes, alignment: alignment.unwrap_or(bytes) })
}

/// Reads a name and its dimensions. An array with no size is given its room at launch.
fn named<'a>(tokens: &mut Tokens<'a>, mut layout: Layout) -> Result<(&'a str, Layout)> {
    let name = tokens.expect_any()?;
    while let Some(close) =
        [("[", "]"), ("<", ">")].iter().find(|it| tokens.eat(it.0)).map(|it| it.1)
    {
        let count = if tokens.peek() == Some(close) { 0 } else { tokens.expect_number()? };
        layout.bytes = (layout.bytes.checked_mul(count).filter(|_| tokens.eat(close)))
            .ok_or_else(|| Error::invalid_argument(format!("{name:.80} has no plain size")))?;
    }
    Ok((name, layout))
}
