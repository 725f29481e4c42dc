// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Erasures} from "./Erasures.sol";
import {Holdings} from "./Holdings.sol";
import {Members} from "./Members.sol";

/// @title Where each dataset's shares and sealed rows are, and who has taken them in
/// @notice A CID is held as the SHA-256 digest of a raw CIDv1 block. An id is the hash of its
/// owner and a random handle, so no member can take another's.
contract Datasets is Erasures {
    /// @notice One version of a dataset. `indexes[i]` lists the shares of `holders[i]`, and any
    /// `threshold` holders can restore it.
    struct Version {
        bytes32 card;
        bytes32 manifest;
        uint8 threshold;
        address[] holders;
        bytes32[] indexes;
    }

    struct Seal {
        bytes32 dataset;
        uint32 version;
        bool delivered;
        bool lost;
        address[3] custodians;
        bool[3] offered;
        bool[3] accepted;
    }

    uint256 private constant MAX_HOLDERS = 32;

    mapping(bytes32 => Seal) private _seals;

    /// @notice There is no such version of this dataset.
    error UnknownVersion(bytes32 dataset, uint32 version);
    /// @notice The dataset has been withdrawn.
    error Withdrawn(bytes32 dataset);
    /// @notice Versions are registered once each, in order.
    error NotTheNextVersion(uint32 version, uint32 next);
    /// @notice A version needs 3 to 32 holders, an index for each, and a threshold from 2 to one less than the holders.
    error BadCoding(uint8 threshold, uint256 holders, uint256 indexes);
    /// @notice An erasure has retired this version. A later one takes its place.
    error Retired(bytes32 dataset, uint32 version);
    /// @notice Only the dataset's owner can do this.
    error NotTheOwner(address account);
    /// @notice This seal is already registered.
    error SealExists(bytes32 seal);
    /// @notice This member is not a custodian of the seal.
    error NotACustodian(address account);
    /// @notice Custody goes offer, delivery, acceptance, once each. This step is early or repeated.
    error OutOfTurn(bytes32 seal);
    /// @notice The seal is of another dataset or version, has other custodians, or has been lost.
    error WrongSeal(bytes32 seal);

    constructor(AuditTrail trail, Members members) Holdings(trail, members) {}

    /// @notice Register the next version of the caller's dataset. A withdrawn one can need an erasure too.
    function register(bytes32 handle, uint32 number, Version calldata version) external {
        address me = _members.hospitalFor(msg.sender);
        bytes32 id = _id(me, handle);
        Dataset storage record = _datasets[id];
        uint32 next = record.latest + 1;
        require(number == next, NotTheNextVersion(number, next));
        uint256 count = version.holders.length;
        require(
            2 <= version.threshold && version.threshold < count && count <= MAX_HOLDERS
                && version.indexes.length == count,
            BadCoding(version.threshold, count, version.indexes.length)
        );
        for (uint256 i; i < count; ++i) {
            _expectReceipt(id, number, version.holders[i]);
        }
        (record.owner, record.latest, record.holders) = (me, number, version.holders);
        bytes memory data = abi.encode(
            number, version.card, version.manifest, version.threshold, version.holders, version.indexes
        );
        _trail.record("VersionRegistered", id, me, data);
    }

    /// @notice Take the caller's dataset out of all studies and grants for good. Its archive stays.
    function withdraw(bytes32 dataset) external {
        address me = _members.hospitalFor(msg.sender);
        require(latestOwner(dataset) == me, NotTheOwner(me));
        _datasets[dataset].withdrawn = true;
        _trail.record("DatasetWithdrawn", dataset, me, "");
    }

    /// @notice Register a version's sealed rows, and the three members who will get their keys.
    function registerSeal(
        bytes32 handle,
        bytes32 dataset,
        uint32 version,
        bytes32 rows,
        address[3] calldata custodians
    ) external {
        address me = _members.hospitalFor(msg.sender);
        require(ownerOf(dataset, version) == me, NotTheOwner(me));
        for (uint256 i; i < 3; ++i) {
            _members.requireVoter(custodians[i]);
            require(custodians[i] != custodians[(i + 1) % 3], NamedTwice(custodians[i]));
        }
        bytes32 id = _id(me, handle);
        Seal storage seal = _seals[id];
        require(seal.version == 0, SealExists(id));
        (seal.dataset, seal.version, seal.custodians) = (dataset, version, custodians);
        _trail.record("SealRegistered", id, me, abi.encode(dataset, version, rows, custodians));
    }

    /// @notice Publish the signed one-time key under which the caller will receive its seal keys.
    function offerKey(bytes32 id, bytes32 key, bytes calldata signature) external {
        address me = _members.voterFor(msg.sender);
        Seal storage seal = _seals[id];
        uint256 seat = _seat(seal, me);
        require(!seal.offered[seat], OutOfTurn(id));
        seal.offered[seat] = true;
        _trail.record("CustodyOffered", id, me, abi.encode(key, signature));
    }

    /// @notice Publish the CID of each custodian's envelope.
    function deliverKeys(bytes32 id, bytes32[3] calldata envelopes) external {
        address me = _members.hospitalFor(msg.sender);
        Seal storage seal = _seals[id];
        require(_datasets[seal.dataset].owner == me, NotTheOwner(me));
        require(seal.offered[0] && seal.offered[1] && seal.offered[2] && !seal.delivered, OutOfTurn(id));
        seal.delivered = true;
        _trail.record("KeysDelivered", id, me, abi.encode(envelopes));
    }

    /// @notice Say that the caller has stored its keys and the sealed rows that it needs.
    function acceptCustody(bytes32 id) external {
        address me = _members.voterFor(msg.sender);
        Seal storage seal = _seals[id];
        uint256 seat = _seat(seal, me);
        require(seal.delivered && !seal.accepted[seat], OutOfTurn(id));
        seal.accepted[seat] = true;
        _trail.record("CustodyAccepted", id, me, "");
    }

    /// @notice Say that the caller no longer has its keys, so that the owner seals afresh.
    function loseCustody(bytes32 id) external {
        address me = _members.voterFor(msg.sender);
        Seal storage seal = _seals[id];
        _seat(seal, me);
        require(!seal.lost, OutOfTurn(id));
        seal.lost = true;
        _trail.record("CustodyLost", id, me, "");
    }

    /// @notice The owner of a dataset. Reverts if there is none, or it is withdrawn.
    function latestOwner(bytes32 dataset) public view returns (address) {
        require(_datasets[dataset].latest != 0, UnknownVersion(dataset, 1));
        require(!_datasets[dataset].withdrawn, Withdrawn(dataset));
        return _datasets[dataset].owner;
    }

    /// @notice The owner of a version. Reverts if there is no such version, or it is withdrawn or retired.
    function ownerOf(bytes32 dataset, uint32 version) public view returns (address) {
        require(0 < version && version <= _datasets[dataset].latest, UnknownVersion(dataset, version));
        require(version > _datasets[dataset].retired, Retired(dataset, version));
        return latestOwner(dataset);
    }

    /// @notice The dataset and version that a seal is of. Reverts if a custodian has lost its keys.
    function sealedVersion(bytes32 id) external view returns (bytes32 dataset, uint32 version) {
        require(!_seals[id].lost, WrongSeal(id));
        return (_seals[id].dataset, _seals[id].version);
    }

    /// @notice Revert unless the seal is of this version, for these custodians in this order.
    function requireSeal(bytes32 id, bytes32 dataset, uint32 version, address[3] calldata custodians)
        external
        view
    {
        Seal storage seal = _seals[id];
        bytes32 terms = keccak256(abi.encode(seal.dataset, seal.version, seal.custodians));
        require(!seal.lost && terms == keccak256(abi.encode(dataset, version, custodians)), WrongSeal(id));
    }

    function _seat(Seal storage seal, address me) private view returns (uint256) {
        for (uint256 i; i < 3; ++i) {
            if (seal.custodians[i] == me) return i;
        }
        revert NotACustodian(me);
    }

    function _id(address me, bytes32 handle) private pure returns (bytes32) {
        return keccak256(abi.encode(me, handle));
    }
}
