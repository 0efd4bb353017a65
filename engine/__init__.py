"""The public interface: gridbench's jobs, on paths or on frames, and the types that they take and return.

`__init__.pyi` lists the names. Each is imported on first use, to keep start-up short.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
