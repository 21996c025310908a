"""Commands' results, as text for a person."""

from typing import Any


def training(result: dict[str, Any]) -> str:
    sizes = (f"{name} ({o['size'][0]}x{o['size'][1]} px)" for name, o in result["objects"].items())
    lines = [
        f"{result['env']}: {result['env_steps']:,} steps in all, {result['seconds']:.0f} s. "
        f"Saved in {result['run_dir']}.",
        f"Objects: {', '.join(sizes)}",
    ]
    for edge, options in result["options"].items():
        lines += ["", f"{edge}: success when asked for"]
        width = max(len(option["description"]) for option in options)
        for number, option in enumerate(options):
            lines.append(f"  {number}  {option['description']:{width}}  {_success(option)}")
    for head, action in result["serves"].items():
        how = "comes back by itself" if action is None else f"is brought back by action {action}"
        lines += ["", f"A lost {head} {how}."]
    lines += [f"{edge} is stale: train it again." for edge in result["stale_edges"]]
    return "\n".join(lines)


def _success(option: dict[str, Any]) -> str:
    if not option["trials"]:
        return "not tried: too few steps"
    text = f"{option['success_rate']:4.0%} ({option['successes']} of {option['trials']}"
    return text + (")" if option["contacts"] is None else f"; {option['contacts']} bounced)")


def rewards(result: dict[str, Any]) -> str:
    evidence = result["evidence"]
    lines = [
        f"{result['edge']}, from {result['env_steps']:,} steps. The evidence is "
        f"{evidence['z']:.1f} standard deviations above chance. Rewards:",
        *(f"  {number}  {text}" for number, text in enumerate(result["rewards"])),
    ]
    return "\n".join(lines)


def evaluation(result: dict[str, Any]) -> str:
    protocol = ", ".join(f"{key} {value}" for key, value in result["protocol"].items())
    lines = [
        f"{result['edge']}: mean score {result['mean']:.1f} over {len(result['scores'])} games "
        f"({result['distinct_games']} distinct, {result['cut_short']} cut short).",
        f"Scores: {' '.join(f'{score:g}' for score in result['scores'])}",
        f"Protocol: {protocol.removeprefix('name ')}.",
    ]
    return "\n".join(lines + ([f"Video: {result['video']}"] if result["video"] else []))


def recording(result: dict[str, Any]) -> str:
    return (
        f"Recorded {result['steps']:,} steps ({result['games']} games) of {result['env']}, played "
        f"by {result['played_by']}, in {result['out']}."
    )


def dump(result: dict[str, Any]) -> str:
    present = ", ".join(f"{name} in {steps:,}" for name, steps in result["steps_present"].items())
    return f"Wrote {result['steps']:,} steps to {result['dump']}. Present: {present}."


def benchmark(result: dict[str, Any]) -> str:
    lines = ["| what | measured | target | met |", "|---|---|---|---|"]
    for row in result["rows"]:
        met = {True: "yes", False: "NO", None: ""}[row["met"]]
        lines.append(f"| {row['what']} | {row['measured']} | {row['target']} | {met} |")
    return "\n".join(lines)
