//! What one module's source declares and mentions.
//!
//! It reads tokens and not a syntax tree, so that it also sees the paths inside macros.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// `a::b::C` as its segments.
pub type ItemPath = Vec<String>;

const DEFINING_KEYWORDS: [&str; 8] =
    ["const", "enum", "fn", "static", "struct", "trait", "type", "union"];

/// A `mod` item.
pub struct Declaration {
    pub name: String,
    /// The value of its `#[path]`, of which it can have one for each platform.
    pub files: Vec<String>,
    /// `None` if it has a file of its own.
    pub body: Option<TokenStream>,
}

#[derive(Default)]
pub struct Syntax {
    pub modules: Vec<Declaration>,
    pub defined: BTreeSet<String>,
    /// What each name that it imports stands for.
    pub imports: BTreeMap<String, ItemPath>,
    /// The `a::b` of each `use a::b::*`.
    pub globs: Vec<ItemPath>,
    /// Every path of several segments, imported or not.
    pub paths: Vec<ItemPath>,
}

impl Syntax {
    pub fn of(source: TokenStream) -> Self {
        let mut syntax = Self::default();
        syntax.scan(source);
        syntax
    }

    fn scan(&mut self, source: TokenStream) {
        let tokens: Vec<_> = source.into_iter().collect();
        let mut rest = &tokens[..];
        let mut files = Vec::new();
        while let [first, after @ ..] = rest {
            rest = match (first, after) {
                (TokenTree::Group(group), _) => {
                    if group.delimiter() == Delimiter::Bracket {
                        files.extend(path_attributes(group.stream()));
                    }
                    self.scan(group.stream());
                    after
                }
                (TokenTree::Ident(word), [TokenTree::Ident(name), body, after @ ..])
                    if word == "mod" =>
                {
                    let name = name.to_string();
                    let files = std::mem::take(&mut files);
                    self.modules.push(Declaration { name, files, body: in_braces(body) });
                    after
                }
                (TokenTree::Ident(word), [TokenTree::Ident(_), ..]) if word == "use" => {
                    self.import(&[], after)
                }
                (TokenTree::Ident(word), [TokenTree::Ident(name), ..])
                    if DEFINING_KEYWORDS.iter().any(|keyword| word == keyword) =>
                {
                    self.defined.insert(name.to_string());
                    after
                }
                (TokenTree::Ident(_), _) => {
                    let (path, after) = split_path(rest);
                    if path.len() > 1 {
                        self.paths.push(path);
                    }
                    after
                }
                _ => after,
            };
        }
    }

    /// Reads one tree of a `use` item, below `prefix`. Returns the tokens after it.
    fn import<'a>(&mut self, prefix: &[String], tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let (own, rest) = split_path(tokens);
        let mut path = [prefix, &own].concat();
        if !prefix.is_empty() && own == ["self"] {
            path.pop();
        }
        let name = match rest {
            [TokenTree::Punct(star), after @ ..] if star.as_char() == '*' => {
                self.globs.push(path);
                return after;
            }
            [TokenTree::Group(group), after @ ..] => {
                let inner: Vec<_> = group.stream().into_iter().collect();
                for tree in inner.split(|token| is_punctuation(token, ',')) {
                    if !tree.is_empty() {
                        self.import(&path, tree);
                    }
                }
                return after;
            }
            [TokenTree::Ident(word), alias, ..] if word == "as" => alias.to_string(),
            _ => path.last().cloned().unwrap_or_default(),
        };
        self.imports.insert(name, path.clone());
        self.paths.push(path);
        rest
    }
}

/// The path that `tokens` begin with, and the tokens after it and after any last `::`.
fn split_path(mut tokens: &[TokenTree]) -> (ItemPath, &[TokenTree]) {
    let mut path = Vec::new();
    while let [TokenTree::Ident(segment), rest @ ..] = tokens {
        path.push(segment.to_string());
        match rest {
            [a, b, after @ ..] if is_punctuation(a, ':') && is_punctuation(b, ':') => {
                tokens = after;
            }
            _ => return (path, rest),
        }
    }
    (path, tokens)
}

fn is_punctuation(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punctuation) if punctuation.as_char() == character)
}

fn in_braces(token: &TokenTree) -> Option<TokenStream> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group.stream()),
        _ => None,
    }
}

/// The file of each `path = "file"` in an attribute, also inside `cfg_attr`.
fn path_attributes(attribute: TokenStream) -> Vec<String> {
    match &Vec::from_iter(attribute)[..] {
        [.., TokenTree::Ident(key), _, TokenTree::Literal(file)] if key == "path" => {
            vec![file.to_string().trim_matches('"').into()]
        }
        [TokenTree::Ident(key), TokenTree::Group(inner)] if key == "cfg_attr" => {
            path_attributes(inner.stream())
        }
        _ => Vec::new(),
    }
}
