//! What each `-f` holds: a file, a folder or standard input.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pacer_core::text::plain;

use super::applied::body;
use super::{Manifest, parse, unrendered};

const MOST_MEBIBYTES: usize = 128;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// A file that has none of these words holds nothing for us, even if it cannot be parsed.
const CLUES: [&str; 5] = ["cluster.x-k8s.io", "metal3.io", "tinkerbell.org", "MachineDeployment", "ControlPlane"];

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub label: String,
    pub is_folder: bool,
    /// By file name within a folder.
    pub manifests: Vec<Manifest>,
    /// A file that may hold manifests, in a folder within that was not to be read.
    pub passed_over: Option<String>,
}

/// One file of an input.
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

/// In the order given. `-` is standard input.
pub fn read(paths: &[PathBuf], recursive: bool) -> Result<Vec<Input>> {
    let mut room = MOST_MEBIBYTES << 20;
    paths.iter().map(|path| Input::read(path, recursive, &mut room)).collect()
}

impl Input {
    fn read(path: &Path, recursive: bool, room: &mut usize) -> Result<Self> {
        let mut input = Self { label: label(path), is_folder: path != "-" && path.is_dir(), ..Self::default() };
        let paths = if input.is_folder { files(path) } else { Ok(vec![path.to_owned()]) };
        let paths = paths.with_context(|| format!("cannot read {}", input.label))?;
        let is_wanted = |file: &PathBuf| recursive || !input.is_folder || file.parent() == Some(path);
        let (wanted, deeper): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_wanted);
        let wanted = wanted.into_iter().map(|file| Source::read(file, room)).collect::<Result<Vec<_>>>()?;
        // These are only looked at, so they fail nothing and take no room.
        let deeper = deeper.into_iter().filter_map(|file| Source::read(file, &mut room.clone()).ok());
        let deeper: Vec<_> = deeper.filter(Source::has_clues).map(|source| source.path).collect();
        input.passed_over = deeper.first().map(|file| label(file));

        let with_clues = wanted.iter().filter(|source| source.has_clues()).map(|source| &source.path);
        unrendered::check_charts(&wanted, &with_clues.chain(&deeper).collect::<Vec<_>>())?;
        let mut holders = Vec::new();
        for source in &wanted {
            let manifests = match parse(&label(&source.path), source.text.as_bytes()) {
                Err(_) if input.is_folder && (!source.has_clues() || source.is_list()) => continue,
                parsed => parsed?,
            };
            holders.extend((!manifests.is_empty()).then_some(&*source.path));
            input.manifests.extend(manifests);
        }
        unrendered::check_kustomizations(&wanted, &holders)?;
        // A template that rendered nothing must not pass for a harmless change.
        let advice = if input.passed_over.is_some() { "; -R reads the folders within it" } else { "" };
        ensure!(!holders.is_empty(), "{} has no Cluster, pool, control plane, template or host{advice}", input.label);
        Ok(input)
    }

    /// Two sites that share their names would be merged into one, and hide each other's changes.
    pub fn check_one_copy(&self, may_repeat: impl Fn(&Manifest) -> bool) -> Result<()> {
        let mut firsts = BTreeMap::new();
        for manifest in &self.manifests {
            let first = *firsts.entry(manifest.id()).or_insert(manifest);
            if first.origin != manifest.origin && body(&first.object) != body(&manifest.object) && !may_repeat(manifest)
            {
                bail!(
                    "{} has two different copies of {}, at {} and {}; render it first, or check one site at a time",
                    self.label,
                    manifest.id(),
                    first.origin,
                    manifest.origin
                );
            }
        }
        Ok(())
    }
}

impl Source {
    fn read(path: PathBuf, room: &mut usize) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut read = || {
            let file: Box<dyn Read> =
                if path.as_os_str() == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(&path)?) };
            file.take(*room as u64 + 1).read_to_end(&mut bytes)?;
            room.checked_sub(bytes.len()).with_context(|| format!("the input is larger than {MOST_MEBIBYTES} MiB"))
        };
        *room = read().with_context(|| format!("cannot read {}", label(&path)))?;
        Ok(Self { text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(), path })
    }

    pub fn has_clues(&self) -> bool {
        CLUES.iter().any(|clue| self.text.contains(clue))
    }

    /// Such as a JSON patch or a playbook.
    fn is_list(&self) -> bool {
        let first = self.text.lines().map(str::trim).find(|line| !["", "---"].contains(line) && !line.starts_with('#'));
        first.is_some_and(|line| line.starts_with(['-', '[']) && !line.starts_with("---"))
    }
}

pub fn label(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { plain(&path.to_string_lossy()) }
}

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let is_manifest = path.extension().is_some_and(|own| EXTENSIONS.iter().any(|e| own.eq_ignore_ascii_case(e)));
        // Editors and archivers leave hidden files.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        // A link to a folder is not followed: it may loop.
        if entry.file_type()?.is_dir() {
            found.extend(files(&path)?);
        } else if is_manifest && !path.is_dir() {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
