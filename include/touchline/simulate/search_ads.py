"""A search engine's ad log in the format of KDD Cup 2012, with each row's true click chance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from touchline.arrays import Floats, Ints

TOPICS, WORDS_A_TOPIC = 25, 150
UNIDENTIFIED = 0.25
# Deviations of each effect on the log odds.
ADVERTISER, AD, USER, QUERY, WORD, TASTE = 0.3, 0.25, 0.3, 0.25, 0.15, 0.3
PLACEMENT = np.array([[0.0, 0, 0], [0.25, -0.35, 0], [0.1, -0.45, -0.9]])  # [depth, position]


@dataclass(frozen=True)
class SearchAds:
    log: pd.DataFrame  # the columns of training.txt
    tokens: dict[str, pd.Series]  # by the name of their file
    profiles: pd.DataFrame
    chance: pd.Series

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        files = {"training": self.log, "userid_profile": self.profiles}
        files |= {f"{name}_tokensid": text.reset_index() for name, text in self.tokens.items()}
        for name, rows in files.items():
            rows.to_csv(folder / f"{name}.txt", sep="\t", header=False, index=False)


def search_ads(rows: int, seed: int = 0) -> SearchAds:
    """Ads are shown for queries on their keyword, or on its topic. Ids carry no meaning."""
    random = np.random.default_rng([seed, 3])
    keywords, ads, queries, users = (max(rows // share, 100) for share in (150, 50, 4, 4))

    def popular(count: int, size: int | tuple[int, int]) -> Ints:
        weight = 1 / (np.arange(count) + 3.0) ** 0.8
        return random.choice(count, size, p=weight / weight.sum())

    def words(topic: Ints, most: int, kept: float) -> Ints:
        """[text, word], with -1 for none. A fifth of them stray from the topic."""
        shape = len(topic), most
        own = np.where(
            random.random(shape) < 0.8, topic[:, None], random.integers(TOPICS, size=shape)
        )
        drawn = own * WORDS_A_TOPIC + popular(WORDS_A_TOPIC, shape)
        return np.where((random.random(shape) < kept) | (np.arange(most) == 0), drawn, -1)

    def some(text: Ints, kept: float) -> Ints:
        return np.where(random.random(text.shape) < kept, text, -1)

    topic = random.integers(TOPICS, size=keywords)
    keyword_words = words(topic, 3, 0.5)
    keyword = np.sort(np.append(np.arange(keywords), popular(keywords, ads)))
    ads, advertisers = len(keyword), max(ads // 10, TOPICS)
    advertiser = topic[keyword] + TOPICS * popular(advertisers // TOPICS, ads)
    title = np.hstack([some(keyword_words[keyword], 0.6), words(topic[keyword], 7, 0.7)])
    description = np.hstack([some(keyword_words[keyword], 0.4), words(topic[keyword], 16, 0.7)])
    asks = popular(keywords, queries)
    query_words = np.hstack([some(keyword_words[asks], 0.8), words(topic[asks], 3, 0.3)])

    query = popular(queries, rows)
    broad = _one_of(np.argsort(topic, kind="stable"), np.sort(topic), topic[asks[query]], random)
    matched = np.where(random.random(rows) < 0.6, asks[query], broad)
    ad = _one_of(np.arange(ads), keyword, matched, random)
    user = np.where(random.random(rows) < UNIDENTIFIED, 0, 1 + popular(users - 1, rows))
    gender, age = random.choice(3, users, p=[0.05, 0.52, 0.43]), random.integers(1, 7, users)
    depth = random.choice(3, rows, p=[0.35, 0.42, 0.23])
    position = (random.random(rows) * (depth + 1)).astype(int)

    def found_in(text: Ints) -> Floats:
        asked = query_words[query]
        hits = sum((asked[:, [n]] == text).any(axis=1) & (asked[:, n] >= 0) for n in range(6))
        return hits / (asked >= 0).sum(axis=1)

    def effect(deviation: float, *shape: int) -> Floats:
        return random.normal(0, deviation, shape)

    appeal = np.append(effect(WORD, TOPICS * WORDS_A_TOPIC), 0)
    personal = effect(USER, users)[user] + effect(TASTE, TOPICS, 3)[topic[matched], gender[user]]
    log_odds = (
        -3.9
        + PLACEMENT[depth, position]
        + effect(ADVERTISER, advertisers)[advertiser[ad]]
        + (effect(AD, ads) + appeal[title].sum(axis=1))[ad]
        + (effect(QUERY, queries) + appeal[query_words].sum(axis=1))[query]
        + 1.5 * found_in(title[ad])
        + 0.8 * found_in(keyword_words[matched])
        + np.where(user > 0, personal + 0.06 * (age[user] - 3.5), -0.2)
    )
    impressions = random.geometric(np.where(user > 0, 0.85, 0.4))

    def ids(count: int) -> Ints:
        return random.permutation(count)

    query_id, keyword_id, title_id, description_id = map(ids, (queries, keywords, ads, ads))
    user_id = np.append(0, 1 + ids(users - 1))
    log = {
        "click": random.binomial(impressions, expit(log_odds)),
        "impression": impressions,
        "display_url": random.integers(2**64, size=advertisers, dtype=np.uint64)[advertiser[ad]],
        "ad_id": 10**6 + ids(ads)[ad],
        "advertiser_id": ids(advertisers)[advertiser[ad]],
        "depth": depth + 1,
        "position": position + 1,
        "query_id": query_id[query],
        "keyword_id": keyword_id[matched],
        "title_id": title_id[ad],
        "description_id": description_id[ad],
        "user_id": user_id[user],
    }
    tokens = {
        "queryid": _joined(query_words, query_id),
        "purchasedkeywordid": _joined(keyword_words, keyword_id),
        "titleid": _joined(title, title_id),
        "descriptionid": _joined(description, description_id),
    }
    profiles = pd.DataFrame({"user_id": user_id, "gender": gender, "age": age})[1:]
    return SearchAds(pd.DataFrame(log), tokens, profiles, pd.Series(expit(log_odds), name="chance"))


def _one_of(items: Ints, groups: Ints, wanted: Ints, random: np.random.Generator) -> Ints:
    """A random item of each wanted group, where `groups` is sorted."""
    return items[random.integers(groups.searchsorted(wanted), groups.searchsorted(wanted, "right"))]


def _joined(words: Ints, ids: Ints) -> pd.Series:
    texts = ("|".join(str(word) for word in text if word >= 0) for text in words.tolist())
    return pd.Series(list(texts), ids).sort_index()
