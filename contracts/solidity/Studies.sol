// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";

/// @title Studies: what was proposed, who approved it, who answered, and how it ended
/// @notice A study's id is the hash of its terms, its recipient, this contract and this chain.
/// An approval therefore means nothing anywhere else.
contract Studies {
    /// @notice `document` is the CID of the method and feature spec. `rho` is the privacy cost to
    /// each patient in millionths, and is zero exactly when the study is `exact`: not private.
    struct Terms {
        bytes32 document;
        bool exact;
        uint32 rho;
        uint8 purpose;
        address[3] custodians;
        bytes32[] datasets;
        uint32[] versions;
    }

    struct Study {
        address recipient;
        bool open;
        uint8 approvals;
        address[3] custodians;
        bool[4] keyed;
        bool[3] replied;
        bytes32[] datasets;
        uint32[] versions;
        address[] owners;
        mapping(uint256 position => bool) approved;
    }

    uint256 private constant MAX_DATASETS = 128;
    uint8 private constant PURPOSES = 4;
    uint8 private constant RECIPIENT_SEAT = 3;

    AuditTrail private _trail;
    Members private _members;
    Datasets private _datasets;
    mapping(bytes32 => Study) private _studies;

    /// @notice This study has already been proposed.
    error StudyExists(bytes32 study);
    /// @notice A study needs 1 to 128 datasets with a version each, a known purpose, and a privacy cost unless it is exact.
    error BadTerms();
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
    /// @notice The study still lacks the key or the reply from this seat.
    error StillAwaited(uint8 seat);

    constructor(AuditTrail trail, Members members, Datasets datasets) {
        _trail = trail;
        _members = members;
        _datasets = datasets;
    }

    /// @notice Propose a study whose result the caller will receive.
    function propose(Terms calldata terms) external {
        _members.requireActive(msg.sender);
        uint256 count = terms.datasets.length;
        require(
            0 < count && count <= MAX_DATASETS && terms.versions.length == count
                && terms.exact == (terms.rho == 0) && terms.purpose < PURPOSES,
            BadTerms()
        );
        _datasets.requireCustodians(terms.custodians);
        bytes32 id = keccak256(abi.encode(block.chainid, address(this), msg.sender, terms));
        Study storage study = _studies[id];
        require(study.recipient == address(0), StudyExists(id));
        for (uint256 i; i < count; ++i) {
            bytes32 dataset = terms.datasets[i];
            for (uint256 j; j < i; ++j) {
                require(terms.datasets[j] != dataset, DatasetTwice(dataset));
            }
            study.owners.push(_datasets.ownerOf(dataset, terms.versions[i]));
        }
        (study.recipient, study.open, study.custodians) = (msg.sender, true, terms.custodians);
        (study.datasets, study.versions) = (terms.datasets, terms.versions);
        _trail.record("StudyProposed", id, msg.sender, abi.encode(terms));
    }

    /// @notice Approve the use of the caller's dataset at `position`, through this seal of it.
    function approve(bytes32 id, uint8 position, bytes32 seal) external {
        Study storage study = _ownedBySender(id, position);
        require(!study.approved[position], AlreadyDone(id, msg.sender));
        _datasets.requireSeal(seal, study.datasets[position], study.versions[position], study.custodians);
        study.approved[position] = true;
        ++study.approvals;
        _trail.record("StudyApproved", id, msg.sender, abi.encode(position, seal));
    }

    /// @notice End the study, as the owner of its dataset at `position`. This undoes an approval.
    function refuse(bytes32 id, uint8 position) external {
        _ownedBySender(id, position).open = false;
        _trail.record("StudyRefused", id, msg.sender, abi.encode(position));
    }

    /// @notice Publish a signed one-time key. Seats 0 to 2 are the custodians, 3 the recipient.
    function offerKey(bytes32 id, uint8 seat, bytes32 key, bytes calldata signature) external {
        Study storage study = _seated(id, seat);
        require(study.approvals == study.datasets.length, NotApproved(id));
        require(!study.keyed[seat], AlreadyDone(id, msg.sender));
        study.keyed[seat] = true;
        _trail.record("StudyKeyOffered", id, msg.sender, abi.encode(seat, key, signature));
    }

    /// @notice Record the hash of a custodian's one encrypted reply, before that reply is sent.
    function recordReply(bytes32 id, uint8 seat, bytes32 digest) external {
        require(seat < RECIPIENT_SEAT, WrongSeat(msg.sender, seat));
        Study storage study = _seated(id, seat);
        for (uint8 i; i <= RECIPIENT_SEAT; ++i) {
            require(study.keyed[i], StillAwaited(i));
            _members.requireActive(_occupant(study, i));
        }
        for (uint256 i; i < study.owners.length; ++i) {
            _members.requireActive(study.owners[i]);
        }
        require(!study.replied[seat], AlreadyDone(id, msg.sender));
        study.replied[seat] = true;
        _trail.record("ReplyRecorded", id, msg.sender, abi.encode(seat, digest));
    }

    /// @notice End the study with a salted commitment to the model.
    function complete(bytes32 id, bytes32 commitment) external {
        Study storage study = _seated(id, RECIPIENT_SEAT);
        for (uint8 i; i < RECIPIENT_SEAT; ++i) {
            require(study.replied[i], StillAwaited(i));
        }
        study.open = false;
        _trail.record("StudyCompleted", id, msg.sender, abi.encode(commitment));
    }

    /// @notice End the study with no model, naming the members that it was waiting for.
    function abort(bytes32 id, address[] calldata missing) external {
        _seated(id, RECIPIENT_SEAT).open = false;
        _trail.record("StudyAborted", id, msg.sender, abi.encode(missing));
    }

    function _opened(bytes32 id) private view returns (Study storage study) {
        _members.requireActive(msg.sender);
        study = _studies[id];
        require(study.open, NotOpen(id));
    }

    function _ownedBySender(bytes32 id, uint8 position) private view returns (Study storage study) {
        study = _opened(id);
        require(
            position < study.owners.length && study.owners[position] == msg.sender, NotAnOwner(msg.sender)
        );
    }

    function _seated(bytes32 id, uint8 seat) private view returns (Study storage study) {
        study = _opened(id);
        require(seat <= RECIPIENT_SEAT && _occupant(study, seat) == msg.sender, WrongSeat(msg.sender, seat));
    }

    function _occupant(Study storage study, uint8 seat) private view returns (address) {
        return seat == RECIPIENT_SEAT ? study.recipient : study.custodians[seat];
    }
}
