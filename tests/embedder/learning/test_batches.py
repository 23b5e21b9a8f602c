import numpy as np
import pytest
import torch

from eegloom import EegloomError
from eegloom.embedder.learning.augment import augment
from eegloom.embedder.learning.end_to_end import recombine_segments
from eegloom.embedder.learning.sampling import BalancedBatches, choose_ranks, sort_by_hardness
from eegloom.embedder.learning.task import TrunkLearning
from eegloom.embedder.settings import AugmentSettings, EmbedderSettings
from eegloom.embedder.start import new_embedder
from eegloom.nn.signal import SignalInfo
from tests.support import tiny_settings


def batches(corpus, size):
    return BalancedBatches(corpus, EmbedderSettings(batch_size=size), seed=0)


def test_a_batch_is_balanced_and_its_positives_come_from_different_recordings(corpora):
    corpus = corpora["train"]
    windows, labels = batches(corpus, 12).draw(5)
    assert np.unique(labels, return_counts=True)[1].tolist() == [4, 4, 4]
    assert len(set(zip(labels, corpus.labels("subject")[windows], strict=True))) == 3
    assert len(set(corpus.table["entry"][windows])) == 12


def test_a_label_with_one_window_is_left_out_and_few_labels_still_fill_a_batch(corpora, caplog):
    corpus = corpora["train"].subset(np.arange(25))
    windows, labels = batches(corpus, 32).draw(0)
    assert (np.bincount(labels).tolist(), windows.max() < 24) == ([16, 16], True)
    assert "1 values of 'subject' have one window" in caplog.text
    with pytest.raises(EegloomError, match="Fewer than 2 values"):
        batches(corpus.subset(np.arange(13)), 32)


def test_the_hard_subset_is_each_labels_windows_nearest_the_other():
    degrees, labels = torch.tensor([0, 40, 5, 30, 90, 95, 50, 60]), np.repeat([7, 3], 4)
    vectors = torch.stack([degrees.deg2rad().cos(), degrees.deg2rad().sin()], 1)
    chosen = sort_by_hardness(vectors, torch.from_numpy(labels))[choose_ranks(labels, 4)]
    assert degrees[chosen].tolist() == [50, 60, 40, 30]


def test_a_pool_is_seen_without_gradients_or_batch_norm_and_a_batch_of_it_is_trained_on(
    corpora, model
):
    settings, corpus, passes = tiny_settings("embedder.hard_pool=3").embedder, corpora["train"], []
    task = TrunkLearning(
        new_embedder(corpus, corpus, model.tokenizer, settings, {}), corpus, corpus, settings, 0
    )
    task.trunks["time"].register_forward_hook(
        lambda trunk, _, output: passes.append((len(output), output.requires_grad, trunk.training))
    )
    task(task.batch(0))
    assert passes == [(48, False, False), (16, True, True)]


def changed(**settings):
    seeds = [[0, place] for place in range(200)]
    ones, labels = np.ones((200, 4, 800), np.float32), np.arange(200) // 2
    augment(ones, labels, seeds, AugmentSettings(**settings), SignalInfo(200, 800, tuple("abcd")))
    return ones


def test_each_augmentation_has_its_stated_strength():
    assert (changed() == 1).all()
    assert changed(noise_uv=5).std() == pytest.approx(0.05, rel=0.02)
    assert (20 * np.log10(changed(gain_db=3))).std() == pytest.approx(3, rel=0.1)
    assert (changed(channel_dropout=0.2) == 0).all(2).mean() == pytest.approx(0.2, abs=0.04)
    assert ((changed(mask_s=0.5) == 0).sum(2) == 100).all()
    mixed = changed(mixing=0.3)
    assert (mixed.std(), (mixed[::2] == mixed[1::2]).all()) == (pytest.approx(0.3, rel=0.1), True)


def test_recombined_segments_keep_their_place_label_and_fold():
    labels, folds = torch.arange(40) % 2, torch.arange(40) // 10
    trials = (100 * torch.arange(40)[:, None] + torch.arange(12))[:, None]
    torch.manual_seed(0)
    recombined = recombine_segments(trials, labels, folds, segments=4)[:, 0]
    donors = recombined // 100
    assert (recombined % 100 == torch.arange(12)).all()
    assert (labels[donors] == labels[:, None]).all()
    assert (folds[donors] == folds[:, None]).all()
    assert 10 < (recombined == trials[:, 0]).all(1).sum() < 30
