"""The kernel layer: a system-call allow-list, after which a process can only compute and talk to its pool."""

import ctypes
import errno
import os
import resource
import struct
import sys

_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# Numbers on x86-64 and AArch64. Nothing here opens, names or creates a file, socket or process.
_ALLOWED = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "poll": (7, 73),
    "ppoll": (271, 73),
    "pread64": (17, 67),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "brk": (12, 214),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123),
    "setitimer": (38, 103),
    "getpid": (39, 172),
    "getppid": (110, 173),
    "gettid": (186, 178),
    "exit": (60, 93),
    "exit_group": (231, 94),
    "getrusage": (98, 165),
    "gettimeofday": (96, 169),
    "clock_gettime": (228, 113),
    "clock_nanosleep": (230, 115),
    "restart_syscall": (219, 128),
    "futex": (202, 98),
    "set_robust_list": (273, 99),
    "rseq": (334, 293),
    "getrandom": (318, 278),
}
_CLONE, _CLONE3, _TGKILL, _PRLIMIT = (56, 220), (435, 435), (234, 131), (302, 261)

_LOAD, _IF_EQUAL, _IF_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_CLONE_THREAD = 0x10000
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _FILTER_MODE = 22, 38, 2

_Instruction = tuple[int, int, int, int]
"""Classic BPF: the operation, how far to jump if true and if false, and the operand."""

_REFUSE: _Instruction = (_RETURN, 0, 0, _FAIL_WITH | errno.EPERM)


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def confine() -> bool:
    """Confine this process for good. False where the kernel or the processor is not supported."""
    machine = os.uname().machine
    if sys.platform != "linux" or machine not in _AUDIT_ARCH or sys.maxsize < 2**32:
        return False
    instructions = _filter(machine)
    program = _Program(len(instructions), b"".join(struct.pack("HBBI", *i) for i in instructions))
    return prctl(_PR_SET_NO_NEW_PRIVS, 1) and prctl(_PR_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program))


def prctl(option: int, first: int, second: int = 0) -> bool:
    return bool(ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))) == 0)


def _filter(machine: str) -> list[_Instruction]:
    column = list(_AUDIT_ARCH).index(machine)
    program = [(_LOAD, 0, 0, _ARCH_AT), (_IF_EQUAL, 1, 0, _AUDIT_ARCH[machine]), _REFUSE]
    program.append((_LOAD, 0, 0, _NUMBER_AT))
    for numbers in _ALLOWED.values():
        program += _rule(numbers[column])
    # Z3's tactics start timer threads. A filter cannot read clone3's flags, so libc must fall back to clone.
    program += _rule(_CLONE[column], (_IF_BITS, _CLONE_THREAD))
    program += _rule(_CLONE3[column], result=_FAIL_WITH | errno.ENOSYS)
    program += _rule(_TGKILL[column], (_IF_EQUAL, os.getpid()))
    program += _rule(_PRLIMIT[column], (_IF_EQUAL, 0), (_IF_EQUAL, resource.RLIMIT_CPU))
    return [*program, _REFUSE]


def _rule(number: int, *argument_tests: tuple[int, int], result: int = _ALLOW) -> list[_Instruction]:
    body: list[_Instruction] = []
    for index, (test, operand) in enumerate(argument_tests):
        body += [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (test, 1, 0, operand), _REFUSE]
    body.append((_RETURN, 0, 0, result))
    return [(_IF_EQUAL, 0, len(body), number), *body]
