"""Where links, handles and hashtags end in scripts that have no spaces."""

import re

import numpy as np
import pandas as pd
import pytest

import audit
from audit.edits.boilerplate import boilerplate_edit
from audit.edits.patterns import atoms, terms_edit
from audit.text.cues import Cue


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("详情http://a.cn/x1质量很好 推荐", ["http://a.cn/x1"]),
        ("详情http://a.cn/x1，质量很好", ["http://a.cn/x1"]),
        ("（https://a.cn/x?q=1）很好", ["https://a.cn/x?q=1"]),
        ("https://a.cn/质量很好。", ["https://a.cn/"]),
        ("http://a.cn/x1[微笑]", ["http://a.cn/x1"]),
        ("http://a.cn/x1#春节#快乐", ["http://a.cn/x1", "#春节#"]),
        ("http://a.cn/x1//@小明:同意", ["http://a.cn/x1", "@小明"]),
        ("见 https://a.org/wiki/北京 很好", ["https://a.org/wiki/北京"]),
        ("詳細はwww.a.jp/xをご覧ください", ["www.a.jp/x"]),
        ("ดูที่https://a.th/xสินค้าดีมาก ครับ", ["https://a.th/x"]),
        ("https://a.kr/x에서 보세요", ["https://a.kr/x"]),
        ("см. https://a.ru/вики/Москва, там", ["https://a.ru/вики/Москва"]),
        ("很好#sale今天就到货了 推荐", ["#sale"]),
        ("很好#sale今天就到货了#promo", ["#sale", "#promo"]),
        ("#春节快乐#今天就到货了", ["#春节快乐#"]),
        ("今天#NBA#比赛很好看", ["#NBA#"]),
        ("#Mate 60发布#真不错", ["#Mate 60发布#"]),
        ("很好 #春节 #AI绘画 #2024春晚 推荐", ["#春节", "#AI绘画", "#2024春晚"]),
        ("#春节，今天就到货了", ["#春节"]),
        ("#春节今天就到货了质量也很好", []),
        ("美味しい ＃ラーメン好きと繋がりたい", ["＃ラーメン好きと繋がりたい"]),
        ("#ลดราคาวันนี้ สินค้าดีมาก", ["#ลดราคาวันนี้"]),
        ("我会C#和F#开发", []),
        ("排名#1很不容易而且保持了很久", []),
        ("谢谢@ann_lee帮了大忙", ["@ann_lee"]),
        ("回复@小明：同意", ["@小明"]),
        ("请联系bo@example.org谢谢", ["bo@example.org"]),
    ],
)
def test_entities_exclude_the_adjoining_text(text, expected):
    assert [text[span.start : span.end] for span in atoms(text)] == expected


def test_erasing_links_keeps_the_following_text():
    assert Cue("style", "links").eraser("详情http://a.cn/x1质量很好") == "详情质量很好"


def test_a_declared_prefix_ends_with_its_word():
    annotated = terms_edit(["promo*"]).mark("promotion今天到货")
    assert list(map(annotated.term, annotated.spans)) == ["promotion"]


def test_a_line_with_a_link_is_not_boilerplate():
    rng = np.random.default_rng(0)
    lines = ["".join(map(chr, rng.integers(0x4E00, 0x5200, 12))) for _ in range(120)]
    texts = [
        f"{first}\n{second[:6]}http://a.cn/1{second[6:]} 好\n{first[::-1]}"
        for first, second in zip(lines[::2], lines[1::2], strict=True)
    ]
    edit = boilerplate_edit(texts)
    assert [span for text in texts for span in edit.find(text)] == []


def test_a_model_that_strips_links_and_hashtags_does_not_rely_on_them():
    rng = np.random.default_rng(0)
    entities = ["http://a.cn/x1", "http://a.cn/y2", "#sale", "#春节#"]

    def make_text(sentiment):
        filler = "".join(map(chr, rng.integers(0x4E00, 0x5200, 16)))
        return f"{filler[:6]}{rng.choice(entities)}{filler[6:11]}{sentiment}{filler[11:]}"

    def predict(texts):
        stripped = [re.sub(r"http://[!-~]+|#sale|#春节#", "", text) for text in texts]
        return ["好" in text for text in stripped]

    data = pd.DataFrame({"text": [make_text(sentiment) for sentiment in "好差" * 200]})
    report = audit.audit_model(
        data, text="text", model=predict, must_not_matter=["links", "hashtags"]
    )
    assert report.verdict == "aligned"
    assert max(reliance.at_stake for reliance in report.reliance) == 0
