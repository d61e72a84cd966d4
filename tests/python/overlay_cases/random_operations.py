"""Makes seeded random operations on a folder, from Python, C and a shell, and prints what it sees.

    random_operations.py FOLDER SEED COUNT CALLS_PROGRAM [--library LIBGLIA] [--user UID]

It chooses paths from what it sees, so two runs print the same only if they see the same.
"""

import argparse
import ctypes
import mmap
import os
import random
import shutil
import stat
import subprocess
import zlib

NAMES = ["a", "b", "c", "ckpt", "x y"]
PR_SET_DUMPABLE = 4


def describe(folder="."):
    """All that lies below the folder: each path's mode, and its contents or target."""
    found = {}
    for entry in os.scandir(folder):
        mode = entry.stat(follow_symlinks=False).st_mode
        assert entry.is_dir(follow_symlinks=False) == stat.S_ISDIR(mode), entry
        assert entry.is_symlink() == stat.S_ISLNK(mode), entry
        assert entry.path not in found
        if stat.S_ISDIR(mode):
            found |= {entry.path: (mode, b""), **describe(entry.path)}
        elif stat.S_ISLNK(mode):
            found[entry.path] = (mode, os.readlink(entry).encode())
        else:
            found[entry.path] = (mode, read(entry))
    return dict(sorted(found.items()))


def read(path):
    with open(path, "rb") as file:
        return file.read()


def fill(folder, rng, depth=0):
    for name in rng.sample(NAMES, rng.randint(0 if depth else 4, 4)):
        path, choice = os.path.join(folder, name), rng.random()
        if choice < 0.55 - 0.1 * depth:
            os.mkdir(path)
            fill(path, rng, depth + 1)
        elif choice < 0.9:
            write(path, "w", f"real {choice}")
        else:
            os.symlink(rng.choice(NAMES), path)


def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)


def store(path, text):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[-1] = ord(text[-1])


def through_descriptor(folder, other):
    """A descriptor and the working folder follow a folder that is renamed."""
    top, descriptor = os.getcwd(), os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.chdir(folder)
        os.rename(os.path.join(top, folder), os.path.join(top, other))
        os.close(os.open("c", os.O_WRONLY | os.O_CREAT, 0o644, dir_fd=descriptor))
        return os.path.relpath(os.getcwd(), top), sorted(os.listdir(descriptor))
    finally:
        os.close(descriptor)
        os.chdir(top)


def set_time(path):
    os.utime(path, (1, 2))
    return os.stat(path).st_mtime


def set_mode(path, other):
    os.chmod(path, 0o555 if len(other) % 4 == 0 else 0o755)


PYTHON = {
    "write": lambda a, b: write(a, "w", b),
    "append": lambda a, b: write(a, "a", b),
    "update": lambda a, b: write(a, "r+", b),
    "map": store,
    "read": lambda a, b: read(a),
    "list": lambda a, b: sorted(os.listdir(a)),
    "resolve": lambda a, b: os.path.relpath(os.path.realpath(a, strict=True)),
    "truncate": lambda a, b: os.truncate(a, len(b)),
    "makedirs": lambda a, b: os.makedirs(os.path.join(a, "b")),
    "mkdir": lambda a, b: os.mkdir(a),
    "remove": lambda a, b: os.remove(a),
    "rmdir": lambda a, b: os.rmdir(a),
    "rename": os.replace,
    "link": os.link,
    "symlink": lambda a, b: os.symlink(os.path.basename(b) or "a", a),
    "chmod": set_mode,
    "utime": lambda a, b: set_time(a),
    "descriptor": through_descriptor,
    "copy": lambda a, b: shutil.copy2(a, b),
}
C = "write create nofollow empty ensure map reopen unnamed exchange noreplace unlink rmdir fchmod"
SHELL = [
    'echo "$2" > "$1"',
    'echo "$2" >> "$1"',
    'mv "$1" "$2"',
    'cp "$1" "$2"',
    'mkdir -p "$1/a/b/c/a/b" && touch "$1/a/b/c/a/b/c"',
    'rm -rf "$1"',
    'sed -i s/real/edited/ "$1"',
    'cd "$1" && ls -A && echo new > a',
    'find "$1" -name b -type f -delete',
    'tar -cf - "$1" | tar -tf - | sort',
]


def choose_path(rng, existing):
    path = rng.choice([*existing, "./a"])
    if rng.random() < 0.35:
        path = os.path.join(rng.choice([path, os.path.dirname(path), "."]), rng.choice(NAMES))
    return path + rng.choice(["", "", "", "", "", "", "", "", "", "", "", "/"])


def operate(rng, existing, calls):
    a, b = choose_path(rng, existing), choose_path(rng, existing)
    choice = rng.random()
    if choice < 0.6:
        name = rng.choice(list(PYTHON))
        try:
            return name, a, b, PYTHON[name](a, b)
        except (OSError, ValueError) as error:
            return name, a, b, type(error).__name__, getattr(error, "errno", None)
    if choice < 0.85:
        command = [calls, rng.choice(C.split()), a, b]
    else:
        command = ["/bin/sh", "-c", rng.choice(SHELL), "sh", a, b]
    done = subprocess.run(command, capture_output=True, check=False)
    return *command[1:], done.returncode, done.stdout


def main():
    parser = argparse.ArgumentParser()
    for name in ("folder", "seed", "count", "calls", "--library", "--user"):
        parser.add_argument(name)
    args = parser.parse_args()
    os.chdir(args.folder)
    os.umask(0o022)
    library = args.library and ctypes.CDLL(args.library)
    if args.user:  # only now, since this Python may lie where that user cannot read it
        os.setgroups([])
        os.setgid(int(args.user))
        os.setuid(int(args.user))
        ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)
    if library:
        os.environ["GLIA_SHAPES_ONLY"] = "1"
        assert library.glia_protect_files() == 0
    rng, seen = random.Random(args.seed), describe()
    for _ in range(int(args.count)):
        outcome = operate(rng, seen, args.calls)
        seen = describe()
        print(outcome, len(seen), zlib.crc32(repr(seen).encode()), flush=True)


if __name__ == "__main__":
    main()
