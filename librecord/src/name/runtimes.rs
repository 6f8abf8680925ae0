//! Asking a mapped file whether it is a runtime.

use std::sync::Arc;

use libruntime::Description;

use super::files::{Unusable, final_answer};
use super::knowledge::Knowledge;
use super::parser::{Answer, Question};
use super::workers::OpenFile;
use crate::model::Code;

impl Knowledge {
    pub(super) async fn runtime_in(
        &self,
        code: &Arc<Code>,
    ) -> Result<Option<Arc<Description>>, Unusable> {
        if let Some(known) = self.binary(code).and_then(|binary| binary.runtime.get().cloned()) {
            return Ok(known);
        }
        let mut tried = Vec::new();
        while let Some(file) = self.next_to_try(code, &mut tried).await {
            if let Ok(description) = self.ask_for_runtime(code, &file).await {
                return Ok(description);
            }
        }
        Err(Unusable)
    }

    async fn ask_for_runtime(
        &self,
        code: &Arc<Code>,
        file: &OpenFile,
    ) -> Result<Option<Arc<Description>>, Unusable> {
        let binary = self.identify(code, file).await?;
        if !self.is_expected(code, file, &binary) {
            return Err(Unusable);
        }
        if let Some(known) = binary.runtime.get() {
            return Ok(known.clone());
        }
        let description =
            match final_answer(self.workers.parse(code, Question::Runtime, file).await)? {
                Some((Answer::Runtime(description), _)) => description.map(Arc::from),
                _ => None,
            };
        Ok(binary.runtime.get_or_init(|| description).clone())
    }
}
