//! The contexts whose totals thinning keeps exact together: those of one application and cgroup.
//!
//! Each exact total costs a row, and some programs give every thread a name of its own.

use rustc_hash::FxHashMap;

use crate::dictionary::Dictionary;
use crate::model::ContextId;

pub(super) type Owner = u32;

pub(super) struct Owners(FxHashMap<u32, Owner>);

impl Owners {
    pub(super) fn in_dictionary(dictionary: &Dictionary) -> Self {
        let (mut owners, mut by_context) = (FxHashMap::default(), FxHashMap::default());
        for (&id, context) in &dictionary.contexts {
            // These decide which row of a summary its libraries are in.
            let separated = (context.separate_libraries, context.separate_kernel);
            let key = (&context.application, &context.cgroup, separated);
            by_context.insert(id, *owners.entry(key).or_insert(id));
        }
        Self(by_context)
    }

    pub(super) fn of(&self, context: ContextId) -> Owner {
        self.0.get(&context.0).copied().unwrap_or(context.0)
    }
}
