//! Reads and writes at a stated position, so that threads and forked children share no cursor.

use std::fs::File;
use std::io;

#[cfg(unix)]
pub fn read_exact_at(file: &File, into: &mut [u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, position)
}

#[cfg(unix)]
pub fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, position)
}

#[cfg(windows)]
pub fn read_exact_at(file: &File, into: &mut [u8], position: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(into.len(), io::ErrorKind::UnexpectedEof, |done| {
        file.seek_read(&mut into[done..], position + done as u64)
    })
}

#[cfg(windows)]
pub fn write_all_at(file: &File, bytes: &[u8], position: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;
    repeat(bytes.len(), io::ErrorKind::WriteZero, |done| {
        file.seek_write(&bytes[done..], position + done as u64)
    })
}

/// Calls `transfer` with the count so far until `total` bytes have moved.
#[cfg(windows)]
fn repeat(
    total: usize,
    stalled: io::ErrorKind,
    mut transfer: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < total {
        match transfer(done) {
            Ok(0) => return Err(stalled.into()),
            Ok(moved) => done += moved,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}
