import copy
import io

import pytest
import torch
from torch import optim

import stepwell


def scramble(model):
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)


def checkpoint(model, optimizer):
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict()], file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def test_a_restarted_script_finds_its_session_and_carries_on(twins, remote):
    local = optim.Adam(twins.local.parameters())
    twins.train(local, remote(twins.remote.named_parameters(), "adam"))
    scramble(twins.remote)
    again = remote(twins.remote.named_parameters(), "adam")
    assert again.step_count == 8
    twins.train(local, again)


def test_another_model_cannot_join(twins, remote):
    remote(twins.remote.named_parameters())
    with pytest.raises(stepwell.AlreadyExists):
        remote(twins.remote[0].named_parameters())


@pytest.mark.parametrize("model_first", [True, False])
@pytest.mark.parametrize("session_survives", [True, False])
def test_a_script_goes_back_to_its_own_checkpoint(twins, remote, model_first, session_survives):
    local, ours = optim.Adam(twins.local.parameters()), remote(twins.remote.parameters(), "adam")
    twins.train(local, ours)
    ours.param_groups[0]["lr"] = local.param_groups[0]["lr"] = 0.05
    weights, state = checkpoint(twins.remote, ours)
    ours.step()
    if not session_survives:
        ours.session.delete()
    scramble(twins.remote)
    if model_first:
        twins.remote.load_state_dict(weights)
    ours = remote(twins.remote.parameters(), "adam")
    if not model_first:
        twins.remote.load_state_dict(weights)
    ours.load_state_dict(state)
    twins.train(local, ours)


def test_loading_state_in_the_middle_leaves_the_model_alone(twins, remote):
    local, ours = optim.Adam(twins.local.parameters()), remote(twins.remote.parameters(), "adam")
    new = copy.deepcopy([local.state_dict(), ours.state_dict()])
    twins.train(local, ours)
    local.load_state_dict(new[0])
    ours.load_state_dict(new[1])
    twins.train(local, ours)


def test_the_state_of_another_rule_is_refused_and_changes_nothing(twins, remote):
    local, ours = optim.Adam(twins.local.parameters()), remote(twins.remote.parameters(), "adam")
    twins.train(local, ours)
    other = optim.Adagrad(twins.local.parameters(), maximize=True)
    with pytest.raises(stepwell.InvalidArgument, match="exp_avg"):
        ours.load_state_dict(other.state_dict())
    twins.train(local, ours)
