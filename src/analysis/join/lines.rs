//! Which lines of a stack are the user's own.

use foldhash::{HashMap, HashSet};

use super::{NodeId, ROOT, Tree};
use crate::analysis::ProfileCatalog;
use crate::profile::{Frame, StackId};

/// Parts of the paths of installed and generated code.
const INSTALLED: [&str; 6] = [
    "site-packages/",
    "dist-packages/",
    "lib/python3",
    "lib64/python3",
    "torchinductor_",
    "/.cache/",
];

/// How Python names what is typed at a prompt or in a notebook. Other such names are made by code.
const TYPED: [&str; 3] = ["<stdin>", "<python-input", "<ipython-input"];

/// torch.profiler cuts such folders off its paths. So these are known by name: Python's own
/// modules that are often on a stack, and the packages that people build on.
const LIBRARIES: &str = "_weakrefset abc accelerate aiter apex asyncio bdb collections concurrent \
    contextlib copy copyreg cProfile dataclasses datasets decorator deepspeed diffusers einops \
    encodings enum flash_attn flashinfer functools genericpath huggingface_hub hydra importlib inspect \
    ipykernel IPython jax json lightning lightning_fabric linecache logging multiprocessing \
    numpy pandas pathlib peft pickle PIL posixpath pytorch_lightning queue random ray re runpy \
    safetensors scipy selectors sglang socket subprocess threading timm tokenizers torch \
    torchaudio torchrec torchvision tornado tqdm traceback traitlets transformer_engine transformers \
    triton trl typing typing_extensions vllm warnings weakref xformers";

/// For each stack, the path of its own lines.
pub fn nodes(catalog: &ProfileCatalog, tree: &mut Tree) -> HashMap<StackId, NodeId> {
    let mut names = HashMap::default();
    let roots = catalog.stacks.values().filter(|stack| stack.prefix == StackId(0));
    let outermost: HashSet<_> = roots.map(|stack| stack.frame).collect();
    for frame in catalog.frames.values() {
        if let Some(line) = own_line(frame, outermost.contains(&frame.id), catalog) {
            names.insert(frame.id, tree.name_id(&line));
        }
    }
    let mut nodes: HashMap<StackId, NodeId> = HashMap::default();
    // A stack's prefix is defined before it, and so has the lower id.
    for stack in catalog.stacks.values() {
        let outer = nodes.get(&stack.prefix).copied().unwrap_or(ROOT);
        let node = names.get(&stack.frame).map_or(outer, |&name| tree.child(outer, name));
        nodes.insert(stack.id, node);
    }
    nodes
}

/// `FILE:NUMBER`, unless the frame is in an installed package or in Python itself.
fn own_line(frame: &Frame, is_outermost: bool, catalog: &ProfileCatalog) -> Option<String> {
    let file = catalog.text_of(frame.file)?;
    let is_typed = TYPED.iter().any(|name| file.starts_with(name));
    // `python -c` names its program as `exec` does any text, but only there is it the outermost.
    let is_argument = file == "<string>" && is_outermost;
    if file.is_empty() || file.starts_with('<') && !is_typed && !is_argument {
        return None;
    }
    if INSTALLED.iter().any(|part| file.contains(part)) {
        return None;
    }
    let package = file.split('/').next().unwrap_or(file).trim_end_matches(".py");
    if LIBRARIES.split(' ').any(|library| library == package) {
        return None;
    }
    // The recorder's `./` keeps a user's own `datasets.py` from being taken for the package.
    Some(format!("{}:{}", file.strip_prefix("./").unwrap_or(file), frame.line))
}
