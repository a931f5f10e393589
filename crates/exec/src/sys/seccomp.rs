//! The filter that makes a traced compiler stop only at the calls that name files.

use std::mem::offset_of;

use libc::{seccomp_data, sock_filter};

use super::calls::{self, Call};

/// Tells this filter's stops from those of a filter that the action brings.
pub const MARK: u32 = 0x7761;

pub fn filter() -> Option<Vec<sock_filter>> {
    let op = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |at: usize| op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, at as u32, 0, 0);
    let jump = |test: u32, k, if_so, if_not| op(libc::BPF_JMP | test, k, if_so, if_not);
    let stop = op(libc::BPF_RET, libc::SECCOMP_RET_TRACE | MARK, 0, 0);
    let allow = op(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);
    let args = offset_of!(seccomp_data, args);
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(libc::BPF_JEQ, calls::ARCH?, 1, 0),
        stop,
        load(offset_of!(seccomp_data, nr)),
        jump(libc::BPF_JGE, calls::FOREIGN_NUMBERS, 0, 1),
        stop,
    ];
    for &(number, call) in calls::table() {
        let mut body = Vec::new();
        if calls::may_pass(number) {
            body.extend([load(args + 4), jump(libc::BPF_JEQ, calls::PASS, 0, 1), allow]);
        }
        if let Call::StatAt(flags) = call {
            let is_fstat = jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1);
            body.extend([load(args + 8 * flags as usize), is_fstat, allow]);
        }
        body.push(stop);
        program.push(jump(libc::BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(allow);
    Some(program)
}
