import json
import subprocess
import sys

FLAGS = ["--label", "y", "--prediction", "guess", "--group", "area"]


def test_json_is_alone_on_standard_output_and_names_stay_text(cli, tmp_path):
    (tmp_path / "p.csv").write_text(
        "Results\nY;Guess;Area\n1;1;NA\n1;0;None\n1;1;01\n0;0;1\n1;1;\n"
    )
    result = json.loads(cli("metrics", tmp_path / "p.csv", *FLAGS, "--json").stdout)
    tpr = {group["group"]: group["tpr"]["value"] for group in result["groups"]}
    assert tpr == {"NA": 1, "None": 0, "01": 1, "1": None, "(blank)": 1}
    assert (result["rows"], result["accuracy"]["value"], result["tprd"]["value"]) == (5, 0.8, 1)


def test_the_summary_tells_a_real_gap_from_noise(cli, tmp_path):
    def summary(copies):
        rows = "1,1,[red]a\n1,1,[red]a\n1,1,b\n1,0,b\n" * copies + "0,0,[red]a\n0,0,b\n" * 40
        (tmp_path / "p.csv").write_text(f"y,guess,area\n{rows}")
        return " ".join(cli("metrics", tmp_path / "p.csv", *FLAGS).stdout.split())

    assert "no group is shown to fare worse" in summary(2)
    assert "for area 'b' is 50.0%, against 100.0% for '[red]a'" in summary(50)


def test_a_settings_file_gives_any_flag_and_a_flag_overrides_it(cli, tmp_path):
    (tmp_path / "p.csv").write_text("y,guess,area\n1,1,a\n0,1,b\n")
    (tmp_path / "all.toml").write_text('out = "measured"\nprediction = "absent"\n')
    cli("metrics", tmp_path / "p.csv", *FLAGS, "--config", tmp_path / "all.toml")
    assert (tmp_path / "measured" / "report.html").exists()


def test_measuring_never_loads_torch(tmp_path):
    (tmp_path / "p.csv").write_text("y,guess,area\n1,1,a\n0,1,b\n")
    program = (
        "import sys, holdfair, holdfair.cli; holdfair.group_metrics([1], [1], ['a']);"
        "holdfair.cli.main(sys.argv[1:], standalone_mode=False); sys.exit('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "metrics", tmp_path / "p.csv", *FLAGS]
    assert subprocess.run(command, capture_output=True).returncode == 0
