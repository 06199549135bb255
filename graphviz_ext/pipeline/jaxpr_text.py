def jaxpr_lines(closed, graph):
    return {}
