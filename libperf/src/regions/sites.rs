//! Finding where the named functions start, in the files that a process has mapped.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;

use super::RegionError;
use crate::sampling::{Backing, Mapping};

/// Where a region's function starts.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) region: usize,
    /// Held open, so that the file can be probed after it is renamed, or from another namespace.
    pub(super) file: Arc<File>,
    pub(super) offset: u64,
}

impl Site {
    pub(super) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        (self.region, self.offset) == (other.region, other.offset)
            && Arc::ptr_eq(&self.file, &other.file)
    }
}

pub(super) fn open_mapped(pid: u32, mapping: &Mapping) -> std::io::Result<File> {
    let (start, end) = (mapping.range.start.0, mapping.range.end.0);
    File::open(format!("/proc/{pid}/map_files/{start:x}-{end:x}"))
}

pub(super) struct Sites {
    /// Each region as typed.
    names: Vec<String>,
    /// The sites of regions given as `FUNCTION@FILE`, which every process gets.
    explicit: Vec<Site>,
    searched: HashMap<((u32, u32), u64), Vec<Site>>,
    found: Vec<bool>,
    /// Whether a process with a region has a C++ runtime.
    pub(super) may_throw: bool,
}

impl Sites {
    pub(super) fn new(names: &[String]) -> Result<Self, RegionError> {
        let mut explicit = Vec::new();
        for (region, name) in names.iter().enumerate() {
            let Some((function, path)) = name.split_once('@') else { continue };
            let file =
                File::open(path).map_err(|cause| RegionError::Unreadable(path.into(), cause))?;
            let sites = search(region, function, &Arc::new(file), Path::new(path))?;
            if sites.is_empty() {
                return Err(RegionError::NotFound(name.clone()));
            }
            explicit.extend(sites);
        }
        let found = names.iter().map(|name| name.contains('@')).collect();
        Ok(Self {
            names: names.to_vec(),
            explicit,
            searched: HashMap::new(),
            found,
            may_throw: false,
        })
    }

    /// The sites in a process's code.
    pub(super) fn among(
        &mut self,
        pid: u32,
        mappings: &[Mapping],
    ) -> Result<Vec<Site>, RegionError> {
        let mut sites = self.explicit.clone();
        for mapping in mappings {
            let Backing::Inode { device, number: number @ 1.. } = mapping.backing else { continue };
            if !self.searched.contains_key(&(device, number)) {
                // The process may have ended, or unmapped it.
                let Ok(file) = open_mapped(pid, mapping) else { continue };
                let found = self.search_all(&Arc::new(file), &mapping.path)?;
                self.searched.insert((device, number), found);
            }
            sites.extend(self.searched[&(device, number)].iter().cloned());
        }
        let is_cpp_runtime = |mapping: &Mapping| mapping.path.to_string_lossy().contains("c++.so");
        self.may_throw |= !sites.is_empty() && mappings.iter().any(is_cpp_runtime);
        Ok(sites)
    }

    fn search_all(&mut self, file: &Arc<File>, path: &Path) -> Result<Vec<Site>, RegionError> {
        let mut sites = Vec::new();
        for (region, name) in self.names.iter().enumerate().filter(|(_, name)| !name.contains('@'))
        {
            let found = search(region, name, file, path)?;
            self.found[region] |= !found.is_empty();
            sites.extend(found);
        }
        Ok(sites)
    }

    /// The regions that no file has had so far.
    pub(super) fn missing(&self) -> impl Iterator<Item = &String> {
        self.names.iter().zip(&self.found).filter(|(_, found)| !**found).map(|(name, _)| name)
    }
}

fn search(
    region: usize,
    function: &str,
    file: &Arc<File>,
    path: &Path,
) -> Result<Vec<Site>, RegionError> {
    // Code may be mapped from files that are not ELF.
    let starts = libimage::find_function(file, function).unwrap_or_default();
    if !starts.is_empty() && libimage::is_go_program(file) {
        return Err(RegionError::Go { function: function.into(), path: path.to_owned() });
    }
    Ok(starts
        .into_iter()
        .map(|start| Site { region, file: Arc::clone(file), offset: start.0 })
        .collect())
}
