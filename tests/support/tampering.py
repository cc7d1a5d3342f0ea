"""Random changes to a journal, each of which a check must notice."""

from hypothesis import strategies as st


def tampered_with(lines, data):
    at, other = data.draw(
        st.lists(st.integers(0, len(lines) - 1), min_size=2, max_size=2, unique=True)
    )
    match data.draw(st.sampled_from(["change", "remove", "move", "shorten"])):
        case "change":
            line = bytearray(lines[at])
            line[data.draw(st.integers(0, len(line) - 1))] ^= 1
            lines[at] = bytes(line)
        case "remove":
            del lines[at]
        case "move":
            lines[at], lines[other] = lines[other], lines[at]
        case "shorten":
            del lines[at:]
    return b"".join(lines)
