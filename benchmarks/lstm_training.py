"""Time for our LSTM training and a plain sliding-window loop to reach the same loss."""

import time
from unittest.mock import patch

import numpy as np
import torch
from timing import print_comparison
from torch.utils.data import DataLoader

import stationcast as sc
from stationcast.models.lstm import training
from stationcast.models.lstm.ensemble import MAX_LOG_SCALE
from stationcast.models.lstm.torch_network import TorchLstm
from stationcast.numerics.folds import FOLD_COUNT


def collect_training_data(observations, variables):
    """Return the data and folds that the `lstm` model trains on."""
    with patch.object(training, "train_ensemble", wraps=training.train_ensemble) as spy:
        sc.fit(observations, sc.Lstm(updates=1), variables=variables, verify=False)
    return spy.call_args_list[0].args[1:]


def create_network(model, data):
    network = TorchLstm(data.inputs.shape[2], data.targets.shape[2], model.units, model.layers)
    network.initialize_weights(torch.Generator().manual_seed(0))
    return network


def train_with_plain_loop(model, dataset, network, folds, fold_id):
    """Train with Adam on shuffled windows. Return each epoch's validation loss and seconds."""
    training_mask = folds.get_training_origin_mask(fold_id)
    validation_mask = folds.fold_ids == fold_id
    starts = np.flatnonzero(training_mask[dataset.sequence_length - 1 :])
    windows = [dataset.inputs[start : start + dataset.sequence_length] for start in starts]
    ends = starts + dataset.sequence_length - 1
    loader = DataLoader(
        list(zip(windows, dataset.targets[ends], dataset.weights[ends])), 64, shuffle=True
    )
    validation = dataset.make_validation_batch(validation_mask)
    optimiser = torch.optim.Adam(network.parameters())
    start = time.perf_counter()
    history = []
    for epoch in range(12):
        for inputs, targets, weights in loader:
            optimiser.zero_grad()
            outputs = network.head(network.lstm(inputs.transpose(0, 1))[0][-1])
            crps = training.compute_logistic_crps(
                outputs, targets, dataset.squared_error_mask, MAX_LOG_SCALE
            )
            (crps * weights / weights.sum()).sum().backward()
            optimiser.step()
        with torch.no_grad():
            history.append(
                (float(dataset.compute_loss(network, *validation)), time.perf_counter() - start)
            )
        if epoch - int(np.argmin([loss for loss, _ in history])) >= 2:
            break
    return history


def measure_seconds_to_equal_loss(model, data, folds, fold_id):
    """Return our seconds and the plain loop's, to reach the worse of their two best losses."""
    dataset = training.SequenceDataset(model, data)
    start = time.perf_counter()
    _, curve = training.train_member(model, dataset, create_network(model, data), folds, fold_id)
    elapsed_seconds = time.perf_counter() - start
    stationcast_history = list(
        zip(
            curve.validation_losses, elapsed_seconds * curve.update_counts / curve.update_counts[-1]
        )
    )
    plain_history = train_with_plain_loop(
        model, dataset, create_network(model, data), folds, fold_id
    )
    target_loss = max(min(history)[0] for history in (stationcast_history, plain_history))
    return [
        next(seconds for loss, seconds in history if loss <= target_loss)
        for history in (stationcast_history, plain_history)
    ]


def compare_training_time(observations, variables):
    model = sc.Lstm()
    data, folds = collect_training_data(observations, variables)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    times = [
        measure_seconds_to_equal_loss(model, data, folds, fold_id) for fold_id in range(FOLD_COUNT)
    ]
    print_comparison(
        f"Training {FOLD_COUNT} LSTMs to the same validation losses", *np.sum(times, axis=0)
    )
