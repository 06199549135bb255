"""The kind of an operation, which gives its box a colour. One list serves all dialects."""

import re
from functools import lru_cache

from .tree import Category

_PATTERNS: dict[Category, str] = {
    "collective": r"all_(reduce|gather|to_all).*|reduce_scatter|collective.*|psum.*|pmax|pmin|ppermute|pbroadcast"
    r"|ragged_all_to_all|axis_index|partition_id|replica_id",
    "contraction": r".*dot(_general)?|conv.*(?<!convert)(?<!_type)|einsum|matmul|fft|cholesky|triangular_solve|lu|qr|svd|eigh?",
    "reduction": r"reduce(?!_precision).*|arg(max|min)|cum\w+|sort|top_?k|select_and_\w+",
    "control": r"while|scan|cond|conditional|case|if|for|match|call|jit|pjit|remat2|checkpoint|shard_map"
    r"|pallas_call|custom_(jvp|vjp)_call|manual_computation",
    "effect": r".*callback|debug_print|get|swap|addupdate|new_ref|freeze|dma_\w+|semaphore_\w+|send.*|recv.*"
    r"|infeed|outfeed|after_all",
    "movement": r"(dynamic_)?(slice|update_slice|reshape|broadcast.*)|gather|scatter.*|concatenate|pad|rev(erse)?"
    r"|transpose|squeeze|split|stack|unstack|tile|copy.*|bitcast.*|convert.*|iota|tuple|get_tuple_element|device_put",
    "elementwise": r"add(_any)?|sub(tract)?|mul(tiply)?|div(ide)?|neg(ate)?|(integer_)?pow(er)?|exp.*|log.*|a?(sin|cos|tan)h?"
    r"|r?sqrt|square|abs|sign|max(imum)?|min(imum)?|select(_n)?|compare|eq|ne|lt|le|gt|ge|and|or|xor|not|clamp"
    r"|floor|ceil|round.*|rem(ainder)?|erf.*|is_finite|shift.*",
}


@lru_cache(maxsize=2048)
def category_of(op: str) -> Category:
    name = op.rpartition(".")[2].replace("-", "_")
    return next((category for category, pattern in _PATTERNS.items() if re.fullmatch(pattern, name)), "other")
