"""The layout of the memory that a team of threads shares with its kernels."""

SCRATCH_BYTES = 1 << 20  # for each thread
# The board is one header and one mailbox per worker, far enough apart to share no cache line.
MAILBOX_WORDS = 16
SIZE, STOPPING, BUSY = 0, 1, 8
STATE, FUNCTION, ARGUMENTS, PARTS, ASLEEP, LOCK = range(6)
