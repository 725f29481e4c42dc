// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";
import {StandingApprovals} from "./StandingApprovals.sol";

/// @title Studies: what was proposed, who approved it, who answered, and how it ended
/// @notice A study's id is the hash of its terms, its recipient, this contract and this chain.
/// An approval therefore means nothing anywhere else.
contract Studies is StandingApprovals {
    /// @notice `document` is the CID of the method and feature spec. `rho` is the privacy cost to
    /// each patient in millionths, and is zero exactly when the study is `exact`: not private.
    /// The `roster` computes: a blind study's three custodians, or a federated study's owners and
    /// whoever makes their number up to three.
    struct Terms {
        bytes32 document;
        bool exact;
        uint32 rho;
        uint8 purpose;
        bool federated;
        address[] roster;
        bytes32[] datasets;
        uint32[] versions;
    }

    struct Study {
        address recipient;
        bool open;
        uint8 approvals;
        uint8 purpose;
        uint32 rho;
        bool federated;
        uint8 keys;
        uint8 replies;
        address[] roster;
        bytes32[] datasets;
        uint32[] versions;
        address[] owners;
        bytes32[] seals;
        bytes32[] standings;
        mapping(uint256 position => bool) approved;
        mapping(uint8 seat => bool) keyed;
        mapping(uint8 seat => bool) replied;
    }

    uint256 private constant MIN_ROSTER = 3;

    mapping(bytes32 => Study) private _studies;

    /// @notice This study has already been proposed.
    error StudyExists(bytes32 study);
    /// @notice A study needs 1 to 128 datasets with a version each, a known purpose, and a privacy cost unless it is exact.
    error BadTerms();
    /// @notice A blind study's roster has three different members. A federated one's has 3 to 128, with every owner.
    error BadRoster();
    /// @notice This dataset is named twice.
    error DatasetTwice(bytes32 dataset);
    /// @notice The study does not exist, or has ended.
    error NotOpen(bytes32 study);
    /// @notice This member does not own that dataset of the study.
    error NotAnOwner(address account);
    /// @notice This step has already been taken.
    error AlreadyDone(bytes32 study, address account);
    /// @notice The study is not yet approved for all of its datasets.
    error NotApproved(bytes32 study);
    /// @notice This member does not have that seat in the study.
    error WrongSeat(address account, uint8 seat);
    /// @notice The study still lacks a key or a reply.
    error StillAwaited(bytes32 study);

    constructor(AuditTrail trail, Members members, Datasets datasets)
        StandingApprovals(trail, members, datasets)
    {}

    /// @notice Propose a study whose result the caller will receive.
    function propose(Terms calldata terms) external {
        address me = _members.memberFor(msg.sender);
        uint256 count = terms.datasets.length;
        require(
            0 < count && count <= MAX_DATASETS && terms.versions.length == count
                && terms.exact == (terms.rho == 0) && terms.purpose < PURPOSES,
            BadTerms()
        );
        _requireRoster(terms);
        bytes32 id = keccak256(abi.encode(block.chainid, address(this), me, terms));
        Study storage study = _studies[id];
        require(study.recipient == address(0), StudyExists(id));
        for (uint256 i; i < count; ++i) {
            bytes32 dataset = terms.datasets[i];
            for (uint256 j; j < i; ++j) {
                require(terms.datasets[j] != dataset, DatasetTwice(dataset));
            }
            study.owners.push(_datasets.ownerOf(dataset, terms.versions[i]));
            require(!terms.federated || _isAmong(study.owners[i], terms.roster), BadRoster());
        }
        (study.recipient, study.open, study.roster) = (me, true, terms.roster);
        (study.purpose, study.rho, study.federated) = (terms.purpose, terms.rho, terms.federated);
        (study.datasets, study.versions) = (terms.datasets, terms.versions);
        _trail.record("StudyProposed", id, me, abi.encode(terms));
    }

    /// @notice Approve the use of the caller's dataset at `position`, through this seal of it if
    /// the study is blind. `commitment` is a salted hash of the patients, and of who approved.
    function approve(bytes32 id, uint8 position, bytes32 seal, bytes32 commitment) external {
        (Study storage study, address me) = _owned(id, position);
        _approve(id, study, position, seal);
        _trail.record("StudyApproved", id, me, abi.encode(position, seal, commitment));
    }

    /// @notice As the recipient, use an owner's standing approval for all of that owner's datasets
    /// in the study. Mixing approvals could count one patient twice, so it is all or none.
    function useStanding(bytes32 id, bytes32 standing) external {
        (Study storage study, address me) = _received(id);
        require(!study.federated, NotCovered(standing));
        address owner = _debit(standing, me, study.purpose, study.rho);
        uint8 before = study.approvals;
        for (uint8 position; position < study.owners.length; ++position) {
            if (study.owners[position] == owner) {
                _approve(id, study, position, _sealOf(standing, study.datasets[position]));
            }
        }
        require(study.approvals > before, NotAnOwner(owner));
        study.standings.push(standing);
        _trail.record("StandingUsed", id, me, abi.encode(standing));
    }

    /// @notice End the study, as the owner of its dataset at `position`. This undoes an approval.
    function refuse(bytes32 id, uint8 position) external {
        (Study storage study, address me) = _owned(id, position);
        study.open = false;
        _trail.record("StudyRefused", id, me, abi.encode(position));
    }

    /// @notice Publish a signed one-time key. The roster's seats come first, then the recipient's.
    function offerKey(bytes32 id, uint8 seat, bytes32 key, bytes calldata signature) external {
        (Study storage study, address me) = _seated(id, seat);
        require(study.approvals == study.datasets.length, NotApproved(id));
        require(!study.keyed[seat], AlreadyDone(id, me));
        study.keyed[seat] = true;
        ++study.keys;
        _trail.record("StudyKeyOffered", id, me, abi.encode(seat, key, signature));
    }

    /// @notice Record the hash of a seat's encrypted reply to the first round, before that reply is sent.
    function recordReply(bytes32 id, uint8 seat, bytes32 digest) external {
        (Study storage study, address me) = _seated(id, seat);
        require(seat < study.roster.length, WrongSeat(me, seat));
        require(study.keys > study.roster.length, StillAwaited(id));
        for (uint8 i; i <= study.roster.length; ++i) {
            _members.requireActive(_occupant(study, i));
        }
        for (uint256 i; i < study.datasets.length; ++i) {
            _members.requireActive(_datasets.ownerOf(study.datasets[i], study.versions[i]));
        }
        for (uint256 i; i < study.seals.length; ++i) {
            _datasets.sealedVersion(study.seals[i]);
        }
        for (uint256 i; i < study.standings.length; ++i) {
            _requireInForce(study.standings[i]);
        }
        require(!study.replied[seat], AlreadyDone(id, me));
        study.replied[seat] = true;
        ++study.replies;
        _trail.record("ReplyRecorded", id, me, abi.encode(seat, digest));
    }

    /// @notice End the study with a salted commitment to its result, and the CID of that, encrypted.
    function complete(bytes32 id, bytes32 commitment, bytes32 result) external {
        (Study storage study, address me) = _received(id);
        require(study.replies == study.roster.length, StillAwaited(id));
        study.open = false;
        _trail.record("StudyCompleted", id, me, abi.encode(commitment, result));
    }

    /// @notice End the study with no model, naming the members that it was waiting for.
    function abort(bytes32 id, address[] calldata missing) external {
        (Study storage study, address me) = _received(id);
        study.open = false;
        _trail.record("StudyAborted", id, me, abi.encode(missing));
    }

    function _approve(bytes32 id, Study storage study, uint8 position, bytes32 seal) private {
        require(!study.approved[position], AlreadyDone(id, study.owners[position]));
        if (!study.federated) {
            address[3] memory custodians = [study.roster[0], study.roster[1], study.roster[2]];
            _datasets.requireSeal(seal, study.datasets[position], study.versions[position], custodians);
            study.seals.push(seal);
        }
        study.approved[position] = true;
        ++study.approvals;
    }

    function _opened(bytes32 id) private view returns (Study storage study, address me) {
        me = _members.memberFor(msg.sender);
        study = _studies[id];
        require(study.open, NotOpen(id));
    }

    function _owned(bytes32 id, uint8 position) private view returns (Study storage study, address me) {
        (study, me) = _opened(id);
        require(position < study.owners.length && study.owners[position] == me, NotAnOwner(me));
    }

    function _seated(bytes32 id, uint8 seat) private view returns (Study storage study, address me) {
        (study, me) = _opened(id);
        require(seat <= study.roster.length && _occupant(study, seat) == me, WrongSeat(me, seat));
    }

    function _received(bytes32 id) private view returns (Study storage study, address me) {
        return _seated(id, uint8(_studies[id].roster.length));
    }

    function _requireRoster(Terms calldata terms) private view {
        uint256 size = terms.roster.length;
        require(MIN_ROSTER <= size && size <= (terms.federated ? MAX_DATASETS : MIN_ROSTER), BadRoster());
        for (uint256 i; i < size; ++i) {
            _members.requireVoter(terms.roster[i]);
            require(!_isAmong(terms.roster[i], terms.roster[:i]), BadRoster());
        }
    }

    function _isAmong(address account, address[] calldata accounts) private pure returns (bool) {
        for (uint256 i; i < accounts.length; ++i) {
            if (accounts[i] == account) return true;
        }
        return false;
    }

    function _occupant(Study storage study, uint8 seat) private view returns (address) {
        return seat == study.roster.length ? study.recipient : study.roster[seat];
    }
}
