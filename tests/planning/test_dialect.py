import pytest

from masa_spec.planning import ContingentEnv, ProblemError, read_pddl

DOMAIN = """(define (domain garden)
  (:requirements :strips :typing :contingent)
  (:types bed)
  (:constants north south - bed)
  (:predicates (awake) (fed) (seed ?b - bed) (path ?a ?b - bed))
  (:action wake :parameters () :effect (awake))
  (:action sniff :parameters (?b - bed) :precondition (awake) :observe (seed ?b))
  (:action dig :parameters (?b - bed)
    :precondition (and (seed ?b) (exists (?a - bed) (path north ?a))) :effect (fed)))
"""
PROBLEM = """(define (problem lunch) (:domain garden)
  (:init (path north south)
    (oneof (seed north) (seed south)))
  (:goal (fed)))
"""
CONSTANTS, PREDICATES = DOMAIN.splitlines(keepends=True)[3:5]
LOOSE = [(CONSTANTS + PREDICATES, PREDICATES + CONSTANTS), ("  (:types bed)\n", ""), (" :parameters ()", "")]


@pytest.fixture
def read(tmp_path):
    def read(*changes):
        texts = DOMAIN, PROBLEM
        for old, new in changes:
            assert old in "".join(texts)
            texts = [text.replace(old, new) for text in texts]
        for name, text in zip(("domain", "problem"), texts, strict=True):
            (tmp_path / f"{name}.pddl").write_text(text, encoding="latin-1")
        return read_pddl(tmp_path / "domain.pddl", tmp_path / "problem.pddl")

    return read


def played(problem):
    env = ContingentEnv(problem, on_inapplicable="ignore")
    steps = [(env.reset(seed=seed), *map(env.step, (0, 1, 3))) for seed in range(6)]
    return env.action_names, [[(env.decode(step[0]), step[-1]["labels"]) for step in own] for own in steps]


@pytest.mark.parametrize(
    "changes",
    [
        [(" :contingent", " :sensing")],
        [("(:requirements :strips :typing :contingent)", "; café")],
        LOOSE,
        [("(:types bed)", "(:types lawn lawn)")],
        [("(:types bed)", "(:types bed - soil)"), ("?b - bed))", "?b))")],
        [("(:types bed)", "(:types)"), (" - bed", "")],
        [(" - bed", " -BED")],
        [
            ("(:action wake", "(:functions (total-cost) - number) (:action wake"),
            ("(:init", "(:init (= (total-cost) 0)"),
        ],
        [("bed", "seed")],
        [("bed", "north")],
        [("(path ?a ?b", "(path ?b ?b")],
        [(":precondition (awake) :observe (seed ?b)", ":observe (seed ?b) :precondition (awake)")],
        [("(:goal", "(:hidden (seed south)) (:hidden (seed north)) (:goal")],
        [(CONSTANTS, ""), ("(:goal", "(:objects north south - bed) (:goal")],
        [("(:init", "(:objects south - bed) (:init")],
        [("(:init (path north south)", "(:init (and (and (path north south)) (not (fed)))")],
    ],
)
def test_the_dialect_means_what_strict_pddl_does(read, changes):
    assert played(read(*changes)) == played(read())


def test_facts_and_actions_keep_a_name_that_they_share(read):
    env = ContingentEnv(problem := read(("bed", "seed"), ("sniff", "seed")))
    _, start = env.reset(seed=0)
    env.step(env.action_index("wake"))
    obs, *_ = env.step(env.action_index("seed(north)"))
    assert env.decode(obs)["seed(north)"] == ("seed(north)" in start["labels"]) and problem.action("seed")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            ":observe (seed ?b)",
            ":observe\n(probabilistic 0.75 (seed ?b))",
            "domain.pddl, line 7: `sniff` has noisy sensing",
        ),
        (":effect (fed)", ":effect (oneof (fed) (awake))", "line 8: `dig` has a random effect"),
        (":effect (fed)", ":effect (when (awake) (when (seed ?b) (fed)))", "line 8: a `when`"),
        (":effect (fed)", "\n; at last\n:effect (full)", "domain.pddl, line 10: .*full$"),
        (":effect (fed)", ":effect (and (fed)\n(full ?b))", r"domain.pddl, line 9: .*\(full \?b\)$"),
        (":effect (fed)", ":effect (seed\n?c)", "domain.pddl, line 9: Undefined name found: c$"),
        (":effect (fed)", ":effect\n(seed)", "domain.pddl, line 9: .*arity"),
        (":effect (fed)", ":efect (fed)", "line 8: an action has"),
        ("(:action dig", "(:action wake", "line 7: `wake` is declared twice"),
        ("(:action dig", "(:acton dig", "line 7: `:acton` is no section"),
        ("(:action dig", "(:action 2dig", "domain.pddl, line 7: "),
        ("(?a - bed)", "(?a - beds)", "line 8: .*did you mean `bed`"),
        ("(?a - bed)", "(?a - (either bed lawn))", "line 8: .*either"),
        ("(?a - bed)", "(?a - bed ?a - lawn)", "line 8: `.a` has two types"),
        ("(:action wake :effect (awake))", "(:action wake :effect (awake)", r"line 5: a `\(` is not closed"),
        ("(:action wake :effect (awake))", "(:action wake :effect (awake)))", "line 6: .*too many"),
        ("(:init", "(:objects fed - bed) (:init", "domain.pddl, line 3: `fed` also names an object"),
        ("(:init", "(:objects north - lawn) (:init", "problem.pddl, line 2: .*both as `bed` and as `lawn`"),
        ("(:init", "(:objects 3rd - bed) (:init", "problem.pddl, line 2: "),
        ("(?a - bed)", "(?a - lawn)", "domain.pddl, line 7: .*not well-formed"),
        ("(path north south)", "\n(not)", "problem.pddl, line 3: "),
        ("(:goal (fed))", "(:goal (and north))", "problem.pddl, line 4: "),
        ("(seed south))", "(seed west))", "problem.pddl, line 3: .*west$"),
    ],
)
def test_errors_give_the_line_that_the_user_wrote(read, old, new, words):
    with pytest.raises(ProblemError, match=words):
        read(*LOOSE, (old, new))
