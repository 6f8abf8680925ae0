//! A process as a shared table holds it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::detailed::Process;
use crate::varint::{Cursor, put_all, put_bytes};

pub(super) fn encode(process: &Process, out: &mut Vec<u8>) {
    let uid = process.uid.map_or(0, |uid| u64::from(uid) + 1);
    let command_line = process.command_line.as_bytes();
    out.extend(process.boot);
    put_all(out, [process.pid.into(), process.start as u64, process.parent.into(), uid]);
    put_bytes(out, process.user.as_bytes());
    put_bytes(out, process.executable.as_os_str().as_bytes());
    match process.link() {
        // No command name holds a NUL, so the record keeps its fields.
        Some(link) => {
            put_bytes(out, &[process.command.as_bytes(), link.as_os_str().as_bytes()].join(&0))
        }
        None => put_bytes(out, process.command.as_bytes()),
    }
    put_bytes(out, &command_line[..command_line.len().min(Process::COMMAND_LINE_LIMIT)]);
}

pub(super) fn decode(cursor: &mut Cursor<'_>) -> Option<Process> {
    let name = |cursor: &mut Cursor<'_>| Some(OsString::from(OsStr::from_bytes(cursor.bytes()?)));
    let mut process = Process {
        boot: cursor.take(16)?.try_into().ok()?,
        pid: cursor.u32()?,
        start: cursor.u64()? as i64,
        parent: cursor.u32()?,
        uid: cursor.u64()?.checked_sub(1).map(u32::try_from).transpose().ok()?,
        user: cursor.text()?,
        executable: name(cursor)?.into(),
        command: name(cursor)?,
        command_line: name(cursor)?,
        link: Default::default(),
    };
    let names = process.command.as_bytes();
    if let Some(end) = names.iter().position(|&byte| byte == 0) {
        process.link = OsStr::from_bytes(&names[end + 1..]).into();
        process.command = OsStr::from_bytes(&names[..end]).into();
    }
    Some(process)
}
