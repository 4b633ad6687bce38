"""An experiment's result as one HTML file."""

import base64
import platform
from html import escape
from pathlib import Path
from typing import Any

import tinygrad_oni as oni
from tinygrad_oni.utils.files import write_atomically

from ..training import formatted
from .experiment import Experiment, Outcomes

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2330 }
.sides { display: grid; grid-template-columns: 1fr 2fr; gap: 1rem } h2 { font-size: 1.1rem; margin: .6rem 0 }
.sides div { border: 1px solid #d5dae3; border-radius: 8px; padding: .2rem 1rem }
.held { color: #14713d } .failed { color: #b3261e } img { max-width: 100%; margin-top: 1rem }
table { border-collapse: collapse; margin: 1rem 0 } th, td { padding: .25rem .8rem; border-bottom: 1px solid #d5dae3 }
td { text-align: right; font-variant-numeric: tabular-nums } th { text-align: left } small { color: #5b6575 }
"""


def _table(outcomes: Outcomes) -> str:
    names = list(dict.fromkeys(name for outcome in outcomes.values() for name in outcome.final if name != "epoch"))
    rows = ["<th></th>" + "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in names)]
    for label, outcome in outcomes.items():
        cells = ["diverged" if outcome.diverged else formatted(name, outcome.last(name)) for name in names]
        rows.append(f"<th>{escape(label)}</th>" + "".join(f"<td>{cell}</td>" for cell in cells))
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def write_report(
    path: Path, experiment: Experiment, settings: dict[str, Any], outcomes: Outcomes, pictures: dict[str, bytes]
) -> None:
    held, finding = experiment.judge(outcomes)
    verdict = '<h2 class="held">Here: it held</h2>' if held else '<h2 class="failed">Here: it did not hold</h2>'
    shortened = f"This run was shortened to {settings['epochs']} of {experiment.epochs} epochs." * (
        settings["epochs"] < experiment.epochs
    )
    images = [
        f'<img alt="{name}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        for name, png in pictures.items()
    ]
    details = ", ".join(f"{name} {value}" for name, value in settings.items())
    machine = f"tinygrad_oni {oni.__version__} on {platform.machine()} with {oni.get_num_threads()} threads"
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>oni reproduce {experiment.name}</title><style>{_STYLE}</style>
<h1>oni reproduce {experiment.name}</h1>
<p>{escape(experiment.setting)}</p>
<div class="sides">
<div><h2>Published</h2><p>{escape(experiment.claim)}</p></div>
<div>{verdict}<p>{escape(finding)} <strong>{shortened}</strong></p></div>
</div>
{"".join(images)}
<h2>After the last epoch, as the mean over seeds</h2>
{_table(outcomes)}
<small>{escape(details)}. {escape(machine)}.</small>
</html>
"""
    write_atomically(path, page.encode())
