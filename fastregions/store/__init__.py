"""Map files, which are HDF5. docs/format.md is their specification.

`reader` opens them, and `writer` puts maps into a draft of one. Every draft is published by the one scheme
in support/atomic.py. `resumable_file` and `growing_file` publish drafts during long work, so that a crash
loses little of it.
"""
