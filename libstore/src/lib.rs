//! Sample files and their catalog: format, writer, reader and retention.
