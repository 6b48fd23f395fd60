//! The decoder fills the missing part of a cut JPEG with grey and reports success, so completeness
//! is checked here.

use std::io::{self, BufRead, ErrorKind, Seek};

const START_OF_SCAN: u8 = 0xDA;
const END_OF_IMAGE: u8 = 0xD9;

/// Whether the main picture has its end marker. Any bytes may follow it. Rewinds `file`.
pub(super) fn is_complete(file: &mut (impl BufRead + Seek)) -> io::Result<bool> {
    match skip_to_end(file) {
        Ok(()) => file.rewind().map(|()| true),
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(false),
        Err(cause) => Err(cause),
    }
}

fn skip_to_end(file: &mut (impl BufRead + Seek)) -> io::Result<()> {
    let mut has_scan = false;
    loop {
        match next_marker(file)? {
            END_OF_IMAGE if has_scan => return Ok(()),
            // An escaped data byte, or a marker that has no segment.
            0x00 | 0x01 | 0xD0..=0xD9 => {}
            // Segments are passed over whole, since a thumbnail in one has an end marker of its own.
            marker => {
                has_scan |= marker == START_OF_SCAN;
                let length = u16::from_be_bytes([next_byte(file)?, next_byte(file)?]);
                file.seek_relative(length.saturating_sub(2).into())?;
            }
        }
    }
}

fn next_marker(file: &mut impl BufRead) -> io::Result<u8> {
    file.skip_until(0xFF)?;
    loop {
        match next_byte(file)? {
            0xFF => {}
            marker => return Ok(marker),
        }
    }
}

fn next_byte(file: &mut impl BufRead) -> io::Result<u8> {
    let mut byte = [0];
    file.read_exact(&mut byte).map(|()| byte[0])
}
