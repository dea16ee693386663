"""Every bad spec gets an error at the right place, with the cause and the fix."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.diagnostics import Source
from masa_spec.lowering.statements import check
from masa_spec.testing import specs

# Each spec follows `labels a, b, c` on a line of its own. `§` marks where the first error must point.
BAD = [
    ("signal r = reward pctl p: P>=0.9 [ sum(r) §>= 50 ]", "budget", "`sum(-(r)) <= -(50)`"),
    ("pctl p: P>0.9 [ sum(a, window=3) §> 1 ]", "budget", "upper limit"),
    ("period 50ms signal lag = info.lag budget p: max(lag) <= §200ms", "misplaced", "does not count steps"),
    ("period 50ms budget p: sum(period * a) <= §1s", "misplaced", "does not count steps"),
    ("safety p: G (§next(obs[0]) <= obs[0] + 1)", "type", "`prev`"),
    ("signal x = obs[0] safety p: never (§previously x - x > 1)", "type", "`prev`"),
    ("safety p: never §any(norm(obs[1:, 0:2] - obs[0, 0:2]) < 2)", "type", "for each row"),
    ("safety p: G (§sum(reward) <= 3)", "type", "`budget`"),
    ("safety p: G obs[0] §// 9 == 0", "syntax", "floor division"),
    ("signals cell safety p: G (cell §// 9 == 0\n)", "syntax", "floor division"),
    ("safety p: G obs[0] != §nan", "unknown-name", "`isnan(x)`"),
    ("safety p: G any(obs[§..., 0] > 1)", "syntax", "each axis"),
    ("safety p: G any(obs[:§:2] > 1)", "syntax", "no step"),
    ("safety p: never §bb", "unknown-name", "did you mean `b`?"),
    ("safety p: never §k const k = 1", "unknown-name", "before its definition"),
    ("safety p: GF §a", "syntax", "`G F`"),
    ("safety p: G (a -> §Xb)", "unknown-name", "`X b`"),
    ("safety p: alwys §a", "syntax", "`always`"),
    ("safety p: G (a §untl b)", "syntax", "`until`"),
    ("§safty p: never a", "unknown-statement", "`safety`"),
    ("safety p: never a\n§Safety q: never b", "unknown-statement", "`safety`"),
    ("labels §cost, d safety p: never d", "reserved-word", '`"cost"`'),
    ("labels §G safety p: never a", "reserved-word", '`"G"`'),
    ("safety §next: never a", "reserved-word", '`"next"`'),
    ("safety p: G (a -> §task)", "reserved-word", '`"task"`'),
    ("safety p: G §(a -> X b", "syntax", "`)`"),
    ("safety p: G (a)§)", "syntax", "closes nothing"),
    ("safety p: G (a &§\nsafety q: G b", "syntax", "expected a formula"),
    ("safety p §never a", "syntax", "`:`"),
    ("safety p: G (a §≤ b)", "syntax", "`<=`"),
    ('safety p: never §"a', "syntax", "quoted name"),
    ("labels near§-wall safety p: never a", "syntax", "double quotes"),
    ("label x = 0 < obs §< 1 safety p: never x", "syntax", "do not chain"),
    ("label x = obs §= 1 safety p: never x", "syntax", "`==`"),
    ("label x = ob§[0] > 1 safety p: never x", "syntax", "`obs`"),
    ("cost d = 2 * §!a budget p: sum(d) <= 1", "syntax", "parentheses"),
    ("budget p: sum(a) <= 0§,5", "syntax", "`0.5`"),
    ("reach_avoid p: reach a §avoids b", "syntax", "`avoid`"),
    ("safety p: §a -> F<=3 b", "position-zero", "always (a -> F<=3 b)"),
    ("safety p: never a | §b", "position-zero", "never (a | b)"),
    ("safety p: always a -> §b", "position-zero", "always (a -> b)"),
    ("safety p: §H !a", "position-zero", "always (H !a)"),
    ("safety p: §a -> F b", "position-zero", "initially"),
    ("task p: a U b & §c", "position-zero", "a U (b & c)"),
    ("def m = a -> X b safety p: §m", "position-zero", "always (m)"),
    ("safety p: G (a -> §F b)", "not-safety", "`task`"),
    ("safety p: !§G a", "not-safety", "negated"),
    ("safety p: G (a §W b -> c)", "not-safety", "bound"),
    ("safety p: G (a <-> §G b)", "not-safety", "bound"),
    ("safety p: never §G a", "not-safety", "bound"),
    ("safety p: G atmostone(a, §G b)", "not-safety", "bound"),
    ("safety p: G §F[2:] a", "not-safety", "bound"),
    ("pctl p: P>0.5 [ G §F a ]", "not-safety", "negation"),
    ("pctl p: P>0.5 [ §F a & F b ]", "prism-grouping", "`F (a & F b)`, as PRISM reads it, or `(F a) & F b`"),
    ("pctl p: P>0.5 [ G (a & b §U<=2 c) ]", "prism-grouping", "(a & b) U<=2 c"),
    ("pctl p: P>0.5 [ G (!§X a | b) ]", "prism-grouping", "!X (a | b)"),
    ("pctl p: P>=§99 [ G a ]", "probability", "0.99"),
    ("pctl p: §Pmax>=0.5 [ G a ]", "probability", "Pmax=?"),
    ("safety p: G §P>0.5 [ X a ]", "misplaced", "pctl"),
    ("safety p: G O §X a", "misplaced", "past operator"),
    ("safety p: G §initially a", "misplaced", "position 0"),
    ("assume §X a safety p: never a", "misplaced", "assumption"),
    ("cost d = 2 * (§X a) budget p: sum(d) <= 1", "misplaced", "future"),
    ("label x = §a & obs > 1 safety p: never x", "misplaced", "declared"),
    ("signal s = obs cost d = §s budget p: sum(d) <= 1", "misplaced", "signal"),
    ("budget p: sum(a / §b) <= 1", "misplaced", "constant"),
    ("recovering safety r: never a safety p: G (§r > 0)", "misplaced", "budget"),
    ("safety r: never a budget p: sum(§r) <= 1", "type", "recovering"),
    ("cost d = 2 * a safety p: G §d", "type", "number"),
    ("safety p: G<=§a b", "type", "constant"),
    ("safety p: G<=§1.5 b", "type", "whole"),
    ("safety p: G§[5:2] b", "bound", "[2:5]"),
    ("safety p: G§<0 b", "bound", "no position"),
    ("safety p: G[§-1:2] b", "bound", "at least 0"),
    ("safety p: G§[2] b", "bound", "range"),
    ("safety p: X§[1:2] b", "bound", "count"),
    ("safety p: a W§<=2 b", "bound", "no bound"),
    ("safety p: G a safety §p: G b", "defined-twice", "line 2"),
    ("labels §a safety p: G a", "defined-twice", "line 1"),
    ("def m(x, §x) = x safety p: G m(a, b)", "defined-twice", "parameters"),
    ("def m(x) = X §m(x) safety p: m(a)", "recursion", "`m`"),
    ("def m(x) = X x safety p: §m(a, b)", "call", "takes 1 argument,"),
    ("safety p: G §a(b)", "call", '"a(b)"'),
    ("const k = 1 / §0 safety p: G a", "number", "zero"),
    ("budget p: sum(a, discount=§0) <= 1", "budget", "discount"),
    ("budget p: sum(a, §widow=2) <= 1", "budget", "`window`"),
    ("budget p: sum(a, window=2, §discount=0.5) <= 1", "budget", "two budgets"),
    ("budget p: sum(a) §>= 1", "budget", "upper bound"),
    ("budget p: §total(a) <= 1", "budget", "`sum`"),
    ("assume a | b assume §!a & !b safety p: G c", "contradiction", "assumption"),
    ("label x = obs > 2 label y = obs < 1 assume x assume §y safety p: G c", "contradiction", "definitions"),
    ("safety p: G a test t: {§d} expect p violated", "unknown-name", "`d`"),
    ("safety p: G a test t: {a} expect §q violated", "unknown-name", "`p`"),
    ("label top = obs §// 9 == 0\nsafety p: never top", "syntax", "floor division"),
    ("const N = 100 budget p: sum(a) <= 500 §// N", "syntax", "floor division"),
    ("pctl p: P>=99% §[ G a ]", "syntax", "0.99"),
    ("safety p: §always a -> F<=3 b", "not-safety", "write `always (a -> F<=3 b)`"),
    ("safety p: never (a §<- b)", "syntax", "`b -> a`"),
    ("safety p: never §True", "unknown-name", "`true`"),
    ("label x = §done safety p: never x", "unknown-name", "`terminated`"),
    ("label x = §gamma(obs) > 0 safety p: never x", "unknown-name", "the functions are"),
    ('label x = info.mode == §"crash" safety p: never x', "unknown-name", "text cannot be compared"),
    ("signal s = obs label x = s§[0] > 1 safety p: never x", "syntax", "only `obs`"),
    ("safety p: G (a §xor b)", "syntax", "oneof"),
    ("safety p: G (if §a then b)", "syntax", "a -> b"),
    ("safety p: never (a§, b)", "syntax", "`|` or `&`"),
    ("safety p: G (a -> F(0§,3) b)", "syntax", "F[0:3]"),
    ("safety p: G (a -> eventually b §within 3)", "syntax", "F<=3"),
    ("const K = 2 safety p: G<=K-1 §a", "syntax", "(K - 1)"),
    ("safety p: §[] !a", "syntax", "`G`"),
    ("safety p: G (a -§-> b)", "syntax", "write `->`"),
    ("task p: §a", "position-zero", "eventually (a)"),
    ("task p: reach §a avoid b", "syntax", "`reach_avoid`"),
    ("§reach-avoid p: reach a", "syntax", "`reach_avoid`"),
    ("pctl p: §G !a", "syntax", "P>=0.99 ["),
    ("safety p: §P>=0.9 [ G !a ]", "misplaced", "`pctl`"),
    ("safety §recovering p: never a", "syntax", "`recovering safety`"),
    ("label x§, y safety p: never x", "syntax", "`labels a, b`"),
    ("labels x §= obs > 1 safety p: never x", "syntax", "`label NAME"),
    ("budget p: sum(§!a + b) <= 1", "type", "(!a) + b"),
    ("budget p: §E(sum(a)) <= 1", "budget", "E[sum"),
    ("safety p: G (a -> §<> b)", "syntax", "`eventually`"),
    ("signal s = obs §^ 2 budget p: sum(s) <= 1", "syntax", "`x * x`"),
    ("labels §'d' safety p: G a", "syntax", "quoted with"),
    ("safety p: G (a | §False)", "unknown-name", "`false`"),
    ("budget p: sum(a) <= §inf", "unknown-name", "no infinity"),
    ("safety p: G<=§1000001 a", "limit", "1,000,000"),
    ("const k = §1e999999999 safety p: G a", "limit", "300 digits"),
    ("const k = 1e200 const j = §k * k safety p: G a", "limit", "300 digits"),
    # Text from other tools.
    ("safety p: G (b -> prev §a)", "syntax", "`Y a`"),
    ("safety p: G (b -> prev(§a))", "type", "`Y (a)`"),
    ("safety p: G (b -> WY §a)", "syntax", "`!Y !a`"),
    ("safety p: G (b -> §WY(a))", "unknown-name", "`!Y !a`"),
    ("task p: X[§!] a", "syntax", "`WX a`"),
    ("task p: F (a & §last)", "unknown-name", "`!X true`"),
    ("task p: §Fa", "unknown-name", "`F a`"),
    ("task p: §GFa", "unknown-name", "`G F a`"),
    ("pctl p: §R<=25 [ C<=100 ]", "syntax", "E[sum("),
    ('pctl p: §R{"cost"}=? [ F a ]', "syntax", "E[sum("),
    ("pctl p: §Rmax=? [ F a ]", "syntax", "E[sum("),
    # Numbers.
    ("safety p: §obs[0] > 1", "position-zero", "always (obs[0] > 1)"),
    ("safety p: always (§obs[1:, 0] < 5)", "misplaced", "`any(…)`"),
    ("safety p: always (§obs[0:3] < 5)", "misplaced", "`any(…)`"),
    ("label x = obs[0] < §[1, 2] safety p: G x", "misplaced", "an array"),
    ("safety p: always §(obs[0] + 1)", "type", "compare it"),
    ("safety p: always (§a * obs[0] < 5)", "misplaced", "`a -> x < 1`"),
    ("budget p: sum(§info.cost) <= 5", "misplaced", "signal speed"),
    ("safety p: always (§atan2(obs[0]) < 5)", "call", "2 arguments"),
    ("safety p: always (prev(§3) < obs[0])", "type", "a reading or a signal"),
    ("safety p: always any(§X obs > 1)", "misplaced", "a future operator"),
    ("safety p: G (obs[0] < §log(0))", "number", "no finite value"),
    ("safety p: G (obs[0] < §9 ** 999)", "limit", "300 digits"),
    ("safety p: G (obs[0] % §0 < 1)", "number", "division by zero"),
    ('safety p: G (obs[§"x", 0] < 1)', "type", "beside an index"),
    ("safety p: always (0 < obs[0] §< 1)", "syntax", "do not chain"),
    ("signals v in §[2, 1] safety p: G (v > 0)", "bound", "[1, 2]"),
    ("signals §a safety p: G a", "defined-twice", "line 1"),
    ("safety p: forall i in §7..1: G (obs[i] > 0)", "bound", "`1..7`"),
    ("safety p: forall i in 1..§obs[0]: G (obs[i] > 0)", "type", "constant"),
    ("safety p: forall i in §[1, 7]: G (obs[i] > 0)", "syntax", "1..7"),
    ("safety p: forall i in 1..7 §G (obs[i] > 0)", "syntax", "1..7: FORMULA"),
    ("safety p: (forall i in 1..7: G a) & G (obs[§i] > 0)", "unknown-name", "`i`"),
    ("safety p: G a test t: {a} §terminate expect p satisfied", "syntax", "`terminated`"),
    ("budget p: sum(count(§obs[1:, 0] > 0)) <= 1", "misplaced", "signal speed"),
    ("safety p: G (obs[0] > 1) test t: {§obs[0] > 1} expect p satisfied", "syntax", "in quotes"),
    # Time.
    ("safety p: G (a -> F<=2s §b)", "syntax", "period 50ms"),
    ("safety p: G (a -> F<=2§s (b))", "unknown-name", "period 50ms"),
    ("safety p: G (a -> F[1§s:2s] b)", "syntax", "period 50ms"),
    ("safety p: G (obs[0] / §period < 1)", "unknown-name", "period 50ms"),
    ("period 1s safety p: G (a -> F<=2sec §b)", "syntax", "`ms`, `s`, `min`"),
    ("§period 0.05 safety p: G a", "syntax", "period 50ms"),
    ("period §0ms safety p: G a", "bound", "above 0"),
    ("period 1s period §2s safety p: G a", "defined-twice", "already 1 seconds"),
    ("period 8ms safety p: G (info.latency < §200ms)", "misplaced", "a duration"),
    ("period 8ms const T = 1s signal x = obs[0] * §T safety p: G (x > 0)", "misplaced", "a duration"),
    ("period 8ms budget p: sum(§1s * a) <= 1", "misplaced", "a duration"),
    ("period 8ms safety p: G (obs[§8ms] > 0)", "misplaced", "a duration"),
    ("period 8ms safety p: G F<=(§2s / period) a", "misplaced", "a duration"),
    ("period 8ms safety p: G F§[1ms:7ms] a", "bound", "no position"),
    ("period 8ms safety p: G (a -> X§[12ms] b)", "bound", "no position"),
    # Imports and chance constraints.
    ('import §"absent.masa" safety p: G unknown', "import", "no file `absent.masa`"),
    ("import §common safety p: G a", "import", '"common.masa"'),
    ("safety p: §response_within(a, b, 3)", "unknown-name", "import patterns"),
    ("import patterns safety p: §response_within(a, b)", "call", "3 arguments"),
    ("import patterns safety p: response_within(a, b, §c)", "type", "constant"),
    ("import patterns safety p: §response(a, b)", "not-safety", "`task`"),
    ("pctl p: P>=0.9 [ E§[sum(a)] <= 3 ]", "syntax", "`budget`"),
    ("pctl p: P>=0.9 [ sum(a, §windw=3) <= 3 ]", "budget", "`window`"),
]


@pytest.mark.parametrize(("marked", "code", "words"), BAD, ids=[case[0].replace("§", "") for case in BAD])
def test_bad_spec(marked, code, words, snapshot):
    with pytest.raises(ms.SpecError) as caught:
        ms.compile("labels a, b, c\n" + marked.replace("§", ""))
    first, before = caught.value.diagnostics[0], marked[: marked.index("§")].split("\n")
    assert (first.code, first.line, first.column) == (code, len(before) + 1, len(before[-1]) + 1), str(caught.value)
    assert words in f"{first.message} {first.hint}"
    assert str(caught.value) == snapshot


def test_one_run_reports_every_error_and_no_echo_of_one(tmp_path):
    path = tmp_path / "grid.masa"
    path.write_text(
        "labels blue, 火\ndef hot = (blue |\nsafety p: never (火 & bleu)\n"
        "safety q: never hot\ntask t: F (goal & key)\n",
        encoding="utf-8",
    )
    with pytest.raises(ms.SpecError) as caught:
        ms.load(path)
    assert [(d.line, d.column) for d in caught.value.diagnostics] == [(2, 18), (3, 22), (5, 12), (5, 19)]
    assert str(caught.value.diagnostics[1]) == (
        f"{path}:3:22: error[unknown-name]: unknown name `bleu`\n"
        " 3 | safety p: never (火 & bleu)\n"
        "   |                       ^^^^\n"
        "   = help: did you mean `blue`? If it is a new label, declare it: `labels bleu`"
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_editors_save_them(tmp_path, line_end, encoding):
    path = tmp_path / "rule.masa"
    path.write_bytes(
        "# note\n\nlabels räuber; // too\n\u00a0safety p:\n\tnever räuber\n".replace("\n", line_end).encode(encoding)
    )
    assert ms.load(path).run([set(), {"räuber"}])["p"].violated_at == 1


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_named(tmp_path, encoding):
    (tmp_path / "rule.masa").write_text("labels räuber\nsafety p: never räuber", encoding=encoding)
    with pytest.raises(ms.SpecError, match="UTF-8"):
        ms.load(tmp_path / "rule.masa")


def test_missing_file_and_empty_spec():
    with pytest.raises(FileNotFoundError, match=r"nowhere\.masa") as caught:
        ms.load("nowhere.masa")
    assert isinstance(caught.value, ms.MasaError)
    with pytest.raises(ms.SpecError, match="no property"):
        ms.compile("# nothing\n")


def test_comments_end_at_any_line_end_and_may_hold_numbers():
    text = "labels a // 2 kinds\nconst K = 10 // 10-step deadline\n# note\u2028safety p: G<=K a // 3\x85task q: F a"
    assert ms.compile(text).names == ("p", "q")


def test_consts():
    text = "labels a const K = 1 const L = 2 * K budget p: sum(a) <= L"
    assert ms.compile(text, consts={"K": 0.15})["p"].limit == 0.3
    with pytest.raises(ms.SpecError, match="did you mean `K`"):
        ms.compile(text, consts={"k": 1})
    for value in (float("nan"), "many", True, None, 10**400):
        with pytest.raises(ms.UsageError, match="not a finite number"):
            ms.compile(text, consts={"K": value})


def test_soft_keywords_and_operator_prefixes_are_names():
    spec = ms.compile("labels reach, avoid, at, P, E, sum, Fire, GF, नमस्ते reach_avoid within: reach reach avoid avoid")
    assert spec.run([{"P", "नमस्ते"}, {"reach"}])["within"].satisfied


def test_control_characters_cannot_reach_the_terminal():
    with pytest.raises(ms.SpecError) as caught:
        ms.compile('safety p: never "\x1b[2J"')
    assert "\x1b" not in str(caught.value)


@given(specs(), st.data())
def test_a_mangled_spec_compiles_or_is_a_spec_error(text, data):
    pieces = st.sampled_from(
        [*'()[]{}!&|,.:;="-*/<>\n #01', "G", "U", " labels ", " def ", "obs", "..", "é", "\0", "P"]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(text)))
        text = text[:at] + "".join(data.draw(st.lists(pieces, max_size=2))) + text[at + data.draw(st.integers(0, 6)) :]
    try:
        assert ms.compile(text).names
    except ms.SpecError as error:
        assert all(1 <= d.line <= text.count("\n") + 1 and d.column >= 1 for d in error.diagnostics)
        assert "^" in str(error)


@given(st.text('labels a safety p:GF()[]<=1&->"\n#@é\0', max_size=40))
def test_checking_never_raises(text):
    analysis = check(Source.of(text))
    assert (analysis.module is None) == bool(analysis.errors)


def test_checking_builds_no_automaton_and_keeps_the_names_of_a_faulty_text():
    assert check(Source("labels a, b safety p: G (a -> X[500] b)")).module is not None
    analysis = check(Source("labels a safety p: never b task q: F a", "rules.masa"))
    assert ([error.file for error in analysis.errors], list(analysis.symbols)) == (["rules.masa"], ["a", "p", "q"])
