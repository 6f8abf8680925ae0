//! Frames that are a function, a file and a line, as a runtime names them.
//!
//! In a stack such a frame is an offset in one made-up image, and the offset is a hash of its
//! content. Equal frames are therefore equal in every process, store and machine.

use xxhash_rust::xxh3::xxh3_64;

use crate::model::{Image, ImageKey, ImageKind};
use crate::varint::{Cursor, put, put_bytes};

const IMAGE_LABEL: &str = "(runtime)";
const STUB_FILE: &str = "<stub>";

/// A line of a function in Python, Java, JavaScript or another runtime. It can only be a caller:
/// the leaf of a stack is always native code.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SourceFrame {
    /// The runtime, such as `python`.
    pub runtime: String,
    /// The function's qualified name.
    pub function: String,
    /// Its file; empty when unknown.
    pub file: String,
    /// The line that was running; 0 when unknown.
    pub line: u32,
    /// The line on which the function begins, which tells it from others of its name; 0 when unknown.
    pub start_line: u32,
}

impl SourceFrame {
    /// The mark of a sample whose runtime's frames could not be told, and why. It is the outermost
    /// frame of its stack, so that every selection and every thinning keeps its share right.
    pub fn missing(runtime: &str, reason: &str) -> Self {
        Self { runtime: runtime.into(), file: reason.into(), ..Self::default() }
    }

    /// The reason, if it is such a mark and no call.
    pub fn why_missing(&self) -> Option<&str> {
        self.function.is_empty().then_some(&self.file)
    }

    /// Code that a runtime generated for its own use, and that is no function of the program.
    pub fn stub(runtime: &str, name: &str) -> Self {
        let (runtime, function) = (runtime.into(), name.into());
        Self { runtime, function, file: STUB_FILE.into(), ..Self::default() }
    }

    /// Whether it is such code.
    pub fn is_stub(&self) -> bool {
        self.file == STUB_FILE
    }

    /// The image that all of them are in.
    pub fn image() -> Image {
        let key = ImageKey::of_circumstances(IMAGE_LABEL.as_bytes());
        Image { key, kind: ImageKind::Jit, paths: vec![IMAGE_LABEL.into()] }
    }

    /// Its offset in [`Self::image`].
    pub fn offset(&self) -> u64 {
        let mut content = Vec::new();
        self.encode(&mut content);
        xxh3_64(&content)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        for text in [&self.runtime, &self.function, &self.file] {
            put_bytes(out, text.as_bytes());
        }
        put(out, u64::from(self.start_line) << 32 | u64::from(self.line));
    }

    pub(crate) fn decode(cursor: &mut Cursor<'_>) -> Option<Self> {
        let (runtime, function, file) = (cursor.text()?, cursor.text()?, cursor.text()?);
        let lines = cursor.u64()?;
        Some(Self { runtime, function, file, line: lines as u32, start_line: (lines >> 32) as u32 })
    }
}
