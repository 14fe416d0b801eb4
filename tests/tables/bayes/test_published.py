"""Against the reference posteriors, and the tables of North's thesis (BUGS, 2 chains of 100,000)."""

import numpy as np
import pytest

import jointcat as jc
from jointcat.tables.bayes.priors import TablePrior

from support import shared


def cells(*counts):
    return dict(zip(("n11", "n10", "n01", "n00"), counts, strict=True))


HANDS = {"m": cells(38, 15, 16, 145), "f": cells(37, 23, 8, 104)}

# For each prior, the mean and the 2.5%, 50% and 97.5% points of each parameter, times 10,000.
# Table 4.7 has two misprints, mended here: mu2 under prior 6 (5066) and under prior 9 (5884 twice).
THESIS = {
    "4.6": (cells(29, 33, 131, 78), False, """
        1  2299 1821 2293 2815  5895 5312 5896 6468  7947 6126 7948 9758
        2  2298 1818 2291 2815  5897 5310 5900 6472  7948 6120 7952 9754
        5  2300 1823 2294 2815  5877 5289 5879 6449  7853 6032 7854 9669
        6  2298 1819 2291 2815  5878 5287 5880 6454  7856 6030 7857 9670
        9  2302 1823 2295 2819  5882 5295 5884 6458  7969 6155 7970 9767
        10 2299 1822 2291 2812  5883 5297 5884 6460  7968 6161 7969 9777"""),
    "4.7": (cells(14, 17, 66, 39), False, """
        1  2302 1641 2290 3036  5867 5044 5871 6665  7737 5214 7737 10270
        2  2299 1641 2285 3034  5870 5043 5874 6673  7738 5213 7740 10250
        5  2304 1645 2291 3038  5830 5000 5834 6634  7559 5050 7557 10090
        6  2299 1640 2285 3033  5833 5006 5837 6636  7560 5033 7556 10110
        9  2306 1646 2293 3037  5840 5013 5844 6646  7790 5297 7783 10310
        10 2303 1645 2290 3033  5844 5015 5849 6647  7791 5307 7785 10300"""),
    "4.14": (cells(75, 38, 24, 249), True, """
        1  2749 2364 2745 3152  25760 22380 25660 29690
        2  2746 2363 2743 3146  25770 22390 25670 29700
        5  2763 2377 2759 3167  25510 22180 25420 29370
        6  2760 2374 2757 3161  25530 22200 25430 29400
        9  2745 2358 2741 3149  25730 22350 25630 29660
        10 2743 2356 2740 3144  25740 22360 25640 29700"""),
    "4.15": (cells(38, 19, 12, 124), True, """
        1  2775 2235 2769 3352  25620 21000 25420 31320
        2  2772 2231 2765 3353  25640 21030 25460 31340
        5  2804 2267 2797 3378  25120 20680 24950 30570
        6  2800 2263 2791 3375  25160 20690 24980 30620
        9  2765 2228 2759 3342  25580 20970 25390 31290
        10 2763 2227 2754 3341  25590 20990 25410 31270"""),
    "4.21": (HANDS, False, """
        1  2495 1945 2487 3092  2542 1985 2534 3138  28050 22920 27840 34370
           3496 2810 3492 4215  2627 2005 2619 3300  23300 19270 23140 28270
        2  2494 1938 2485 3097  2541 1981 2533 3149  28060 22920 27840 34470
           3492 2791 3489 4214  2623 1995 2615 3301  23330 19250 23150 28440"""),
}  # fmt: skip


def assert_within_monte_carlo_error(posterior, printed):
    """Three standard errors at an effective sample size of 20,000, a tenth of the draws."""
    ours = posterior.tidy()[["mean", "lower", "median", "upper"]].to_numpy()
    error = posterior.sd.to_numpy()[:, None] * np.array([1, 2.67, 1.25, 2.67]) / np.sqrt(20_000)
    assert (np.abs(ours - np.reshape(printed, (-1, 4)) / 1e4) < 3 * error).all()


def bugs_dic(posterior):
    return posterior.dic - 2 * posterior.log_multinomial


def test_reference_posteriors():
    for case in shared.reference("bayes_tables.json")["cases"]:
        posterior = jc.bayes_table(
            cells(*case["counts_11_10_01_00"]),
            case["prior"],
            case["homogeneous"],
            truncation=case.get("truncation", "conditional"),
        )
        for name, marginal in posterior.marginals.items():
            tolerance = 1e-3 if name == "tau" or case["data"] in ("zero_cell", "bilirubin") else 2e-4
            assert {"mean": marginal.mean, "sd": marginal.sd} == pytest.approx(case[name], abs=tolerance)
        assert bugs_dic(posterior) == pytest.approx(case["dic"], abs=0.02)


@pytest.mark.parametrize("number", THESIS)
def test_thesis_posteriors(number):
    table, homogeneous, text = THESIS[number]
    for prior, *printed in np.array(text.split(), int).reshape(2 if table is HANDS else 6, -1):
        assert_within_monte_carlo_error(
            jc.bayes_table(table, prior, homogeneous, truncation="joint"), printed
        )


def test_thesis_table_4_17():
    posterior = jc.bayes_table(cells(75, 38, 24, 249), TablePrior(mu=(0.2, 0.4)), homogeneous=True)
    assert_within_monte_carlo_error(posterior, [2748, 2363, 2745, 3153, 25760, 22370, 25660, 29690])


@pytest.mark.parametrize(
    ("options", "dics"),
    [
        ({}, (39.98, 40.055)),
        ({"shared": "mu"}, (42.6,)),
        ({"shared": "mu", "homogeneous": True}, (43.46, 43.51)),
        ({"shared": ["tau", "mu1", "mu2"]}, (40.72, 40.758)),
        ({"shared": ["tau", "mu"], "homogeneous": True}, (41.90, 41.92)),
        ({"shared": "mu", "homogeneous": True, "tau": 1}, (170.7, 170.7)),
    ],
)
def test_thesis_table_4_22(options, dics):
    for prior, dic in enumerate(dics, 1):
        assert bugs_dic(jc.bayes_table(HANDS, prior, **options)) == pytest.approx(dic, abs=0.15)
