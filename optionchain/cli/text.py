"""Commands' results, as text for a person. Each function is named after its command."""

import textwrap
from statistics import fmean
from typing import Any

from optionchain.figures import score_text

MAX_DESCRIBED = 12
NOT_TRIED = "not tried: too few steps"
AGGREGATES = {
    "iqm_over_games": "IQM over games",
    "iqm_over_runs": "IQM over runs",
    "iqm_tuning_games": "IQM, tuning games",
    "iqm_other_games": "IQM, other games",
    "median": "Median",
    "mean": "Mean",
}


def train_edge(result: dict[str, Any]) -> str:
    lines = [
        f"{result['env']}: {result['env_steps']:,} steps in all, {result['seconds']:.0f} s. "
        f"Saved in {result['run_dir']}.",
        *_objects(result["descriptions"]),
        *result["dropped"],
    ]
    if result["rules"]:
        lines += ["", "Rules", *_aligned([(r["description"], _counts(r)) for r in result["rules"]])]
    for edge, options in result["options"].items():
        lines += ["", f"{edge}: success when asked for"]
        lines += _aligned(
            [
                (f"{n}  {option['description']}", _success(option))
                for n, option in enumerate(options)
            ]
        )
    for edge, candidates in result["races"].items():
        lines += ["", f"{edge}: mean score in training games, the chosen strategy first"]
        lines += _aligned([(one["strategy"], _scores(one["scores"])) for one in candidates])
    for head, action in result["serves"].items():
        how = "comes back by itself" if action is None else f"is brought back by action {action}"
        lines += ["", f"A lost {head} {how}."]
    if fates := result["transfer"]:
        lines += ["", "From the other run:", *(f"  {edge}: {fate}" for edge, fate in fates.items())]
    if comparison := result["comparison"]:
        lines += ["", comparison["summary"]]
    lines += [f"{edge} is stale: train it again." for edge in result["stale_edges"]]
    return "\n".join(lines)


def edit_objects(result: dict[str, Any]) -> str:
    lines = [*result["changes"], *_objects(result["descriptions"])]
    lines.append(f"Edges kept: {', '.join(result['edges']) or 'none'}.")
    lines += [f"{edge} is stale now." for edge in result["made_stale"]]
    if result["made_stale"]:
        lines.append("discover_chain or train_edge trains anew, if --max-steps leaves steps.")
    return "\n".join(lines)


train_focus = train_edge


def discover_chain(result: dict[str, Any]) -> str:
    lines = [train_edge(result)]
    if result["hypotheses"]:
        lines += ["", "Hypotheses, with standard deviations above chance"]
        lines += _aligned([(one["edge"], _verdict(one)) for one in result["hypotheses"]])
    chain = f"Chain: {', '.join(result['edges'])}" if result["edges"] else None
    return "\n".join([*lines, "", *filter(None, (result["message"], chain))])


def _verdict(verdict: dict[str, Any]) -> str:
    tests = f"data {verdict['evidence']['z']:.1f}"
    if trial := verdict["intervention"]:
        tests += f", intervention {trial['z']:.1f}"
        tests += f": reward {trial['observed']:.2f} against {trial['chance']:.2f}"
    if choice := verdict["choice"]:
        tests += f"; as asked {choice['z']:.1f}"
    outcome = "rejected" if verdict["decided"] else "undecided"
    return f"{'kept' if verdict['kept'] else outcome}: {verdict['reason']} ({tests})"


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    """Lay out pairs of texts as the indented lines of a table with two columns."""
    width = max((len(left) for left, _ in rows), default=0)
    return [f"  {left:{width}}  {right}" for left, right in rows]


def _objects(objects: dict[str, str]) -> list[str]:
    """Describe one object on each line, up to `MAX_DESCRIBED`, and only name the rest."""
    if not objects:
        return ["Objects: none"]
    lines = ["Objects:", *_aligned(list(objects.items())[:MAX_DESCRIBED])]
    if rest := list(objects)[MAX_DESCRIBED:]:
        more = f"and {len(rest)} more, which the report shows: {', '.join(rest)}"
        lines += textwrap.wrap(more, 80, initial_indent="  ", subsequent_indent="  ")
    return lines


def _counts(rule: dict[str, Any]) -> str:
    reward = f", reward {rule['reward']:.3g}" if rule["reward"] else ""
    return f"{rule['count']:,} times, {rule['rate']:.0%}{reward}"


def _scores(scores: list[float]) -> str:
    return f"{score_text(fmean(scores))} ({len(scores)} played)" if scores else NOT_TRIED


def _success(option: dict[str, Any]) -> str:
    if not option["trials"]:
        return NOT_TRIED
    text = f"{option['success_rate']:4.0%} ({option['successes']} of {option['trials']}"
    if option["distance"] is not None:
        off, chance = option["distance"], option["chance_distance"]
        text += f"; off by {off:.1f} px, where chance gives {chance:.1f}"
    elif option["contacts"] is not None:
        text += f"; {option['contacts']} made contact"
    return text + ("), no better than chance" if option["beats_chance"] is False else ")")


def get_reward(result: dict[str, Any]) -> str:
    evidence = result["evidence"]
    lines = [
        f"{result['edge']}, from {result['env_steps']:,} steps. The evidence is "
        f"{evidence['z']:.1f} standard deviations above chance. Rewards:",
        *(f"  {number}  {text}" for number, text in enumerate(result["rewards"])),
    ]
    return "\n".join(lines)


def evaluate(result: dict[str, Any]) -> str:
    protocol = ", ".join(f"{key} {value}" for key, value in result["protocol"].items())
    mean = score_text(result["mean"]).replace(",", "")
    lines = [
        f"{result['edge']}: mean score {mean} over {len(result['scores'])} games "
        f"({result['distinct_games']} distinct, {result['cut_short']} cut short).",
        f"Scores: {' '.join(f'{score:g}' for score in result['scores'])}",
        f"Protocol: {protocol.removeprefix('name ')}.",
    ]
    for option in result["option_shares"]:
        shares = f"{option['play']:.0%} of the steps, {option['score']:.0%} of the rewards"
        lines.append(f"Options of {option['edge']}: {shares}.")
    return "\n".join(lines + ([f"Video: {result['video']}"] if result["video"] else []))


def record_rollouts(result: dict[str, Any]) -> str:
    text = (
        f"Recorded {result['steps']:,} steps ({result['games']} games) of {result['env']}, played "
        f"by {result['played_by']}, in {result['out']}."
    )
    if minari := result["minari"]:
        text += (
            f"\nTo open it, set MINARI_DATASETS_PATH to {minari['datasets_path']} and call "
            f'minari.load_dataset("{minari["dataset_id"]}").'
        )
    return text


def dump_focus(result: dict[str, Any]) -> str:
    counts = [f"{name} in {steps:,}" for name, steps in result["steps_present"].items()]
    present = ", ".join(counts[:6]) + (f", and {len(counts) - 6} more" if counts[6:] else "")
    lines = [
        f"Wrote {result['steps']:,} steps to {result['dump']}. Present: {present}.",
        *result["dropped"],
        f"Table: {result['csv']}",
        f"Video: {result['video']}",
    ]
    return "\n".join(lines)


def generate_soft_dataset(result: dict[str, Any]) -> str:
    return (
        f"Wrote {result['states']:,} states of {result['edge']} to {result['out']}: "
        f"{result['columns']} columns, {result['options']} options, {result['actions']} actions."
    )


def distill(result: dict[str, Any]) -> str:
    held, kind = result["held_out"], "flat student" if result["flatten"] else "student"
    lines = [
        f"Saved a {kind} of {result['edges'][-1]} in {result['run_dir']}, after "
        f"{result['seconds']:.0f} s of {result['method']}.",
        f"Environment steps: {result['env_steps']:,}, besides the teacher's "
        f"{result['teacher_steps']:,}.",
    ]
    if held["agreement"] is not None:
        lines.append(
            f"It agrees on {held['agreement']:.1%} of the actions in {held['states']:,} held-out "
            f"states, of {held['games']} games."
        )
    return "\n".join(lines + ([f"Exported to {result['export']}."] if result["export"] else []))


def settings(result: dict[str, Any]) -> str:
    return str(result["toml"])


def sweep(result: dict[str, Any]) -> str:
    rows, failed = result["rows"], result["failed"]
    lines = [
        f"{result['label']}, version {result['version']}: {len(rows) - result['skipped']} done, "
        f"{result['skipped']} skipped, {len(failed)} failed."
    ]
    lines += _aligned([(r["env"], f"seed {r['seed']}  {score_text(r['mean']):>10}") for r in rows])
    for pair in failed:
        lines.append(f"Failed: {pair['env']}, seed {pair['seed']}, in {pair['run_dir']}")
        lines.append(f"  {pair['reason']}")
    if rows:
        lines.append(f"Table: {result['results']}")
    return "\n".join(lines)


def report(result: dict[str, Any]) -> str:
    lines = [line for summary in result["labels"] for line in (*_summary(summary), "")]
    if any(summary["games"] for summary in result["labels"]):
        lines.append("Published agents look at a shrunken frame, and optionchain at the full one.")
    if result["ranking"]:
        lines.append("Mean scores of evaluation games:")
    for run in result["ranking"]:
        score = run["problem"] or score_text(run["mean"])
        lines.append(f"  {run['env']}, {run['run_dir']}: {score}")
    return "\n".join([*lines, f"Wrote {result['out']}. Open it in a browser."])


def _summary(summary: dict[str, Any]) -> list[str]:
    figures = {}
    for key, title in AGGREGATES.items():
        if aggregate := summary[key]:
            figures[title] = f"{aggregate['value']:.3f}"
            if aggregate["interval"]:
                figures[title] += " (95%: {:.3f} to {:.3f})".format(*aggregate["interval"])
    if summary["games"]:
        figures["Games above human"] = f"{summary['above_human']} of {summary['games']}"
    if ratio := summary["cpu_over_emulation"]:
        figures["CPU over emulation"] = f"{ratio:.1f} times, in the median game"
    if peak := summary["peak_gib"]:
        figures["Peak memory"] = f"{peak:.2f} GiB"
    return [
        f"{summary['label']}: {summary['runs']} run{'' if summary['runs'] == 1 else 's'}",
        *(f"  {title:19} {figure}" for title, figure in figures.items()),
        *(
            f"  {env}: {score_text(mean)}, in no aggregate"
            for env, mean in summary["other_envs"].items()
        ),
        *(f"  {caveat}" for caveat in summary["caveats"]),
    ]
