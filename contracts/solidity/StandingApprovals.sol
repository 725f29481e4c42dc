// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";

/// @title An owner's approval, in advance, of private studies that are yet to be proposed
/// @notice The owner has already charged the whole reserve to its patients. This contract sees to
/// it that studies never spend more, so the owner can be offline.
abstract contract StandingApprovals {
    /// @notice `purposes` has one bit for each purpose. `reserve` is rho in millionths.
    struct Allowance {
        bytes32[] seals;
        address[] recipients;
        uint8 purposes;
        uint32 reserve;
        uint64 expiry;
        bytes32 commitment;
    }

    struct Standing {
        address owner;
        bool revoked;
        uint8 purposes;
        uint32 left;
        uint32 suspensions;
        uint64 expiry;
        bytes32[] seals;
        mapping(address => bool) recipients;
        mapping(bytes32 dataset => bytes32) sealOf;
    }

    uint256 internal constant MAX_DATASETS = 128;
    uint8 internal constant PURPOSES = 4;

    AuditTrail internal _trail;
    Members internal _members;
    Datasets internal _datasets;
    mapping(bytes32 => Standing) private _standings;

    /// @notice This standing approval has already been given.
    error StandingExists(bytes32 standing);
    /// @notice A standing approval needs 1 to 128 seals of different datasets of the caller's, 1 to 128 recipients, known purposes and a reserve.
    error BadAllowance();
    /// @notice Only the hospital that gave a standing approval can revoke it.
    error NotItsGiver(address account);
    /// @notice The standing approval does not exist, was revoked, or ended with its owner's suspension.
    error NotInForce(bytes32 standing);
    /// @notice The standing approval has expired.
    error Expired(uint64 expiry);
    /// @notice The standing approval does not cover this recipient or purpose, and never covers an exact or a federated study.
    error NotCovered(bytes32 standing);
    /// @notice The study costs more than the standing approval has left.
    error ReserveSpent(uint32 left, uint32 cost);

    constructor(AuditTrail trail, Members members, Datasets datasets) {
        (_trail, _members, _datasets) = (trail, members, datasets);
    }

    /// @notice Approve private studies of these seals, for these recipients and purposes.
    function giveStanding(bytes32 handle, Allowance calldata allowance) external {
        address me = _members.hospitalFor(msg.sender);
        bytes32 id = keccak256(abi.encode(me, handle));
        Standing storage standing = _standings[id];
        require(standing.owner == address(0), StandingExists(id));
        require(
            _isListSize(allowance.seals.length) && _isListSize(allowance.recipients.length) && allowance.reserve > 0
                && 0 < allowance.purposes && allowance.purposes < 1 << PURPOSES,
            BadAllowance()
        );
        for (uint256 i; i < allowance.seals.length; ++i) {
            (bytes32 dataset, uint32 version) = _datasets.sealedVersion(allowance.seals[i]);
            require(_datasets.ownerOf(dataset, version) == me && standing.sealOf[dataset] == 0, BadAllowance());
            standing.sealOf[dataset] = allowance.seals[i];
        }
        for (uint256 i; i < allowance.recipients.length; ++i) {
            standing.recipients[allowance.recipients[i]] = true;
        }
        (standing.owner, standing.suspensions, standing.seals) = (me, _members.suspensions(me), allowance.seals);
        (standing.purposes, standing.left, standing.expiry) = (allowance.purposes, allowance.reserve, allowance.expiry);
        _trail.record("StandingGiven", id, me, abi.encode(allowance));
    }

    /// @notice End a standing approval, and stop the replies to the studies that rest on it.
    function revokeStanding(bytes32 id) external {
        address me = _members.hospitalFor(msg.sender);
        Standing storage standing = _standings[id];
        require(standing.owner == me, NotItsGiver(me));
        require(!standing.revoked, NotInForce(id));
        standing.revoked = true;
        _trail.record("StandingRevoked", id, me, "");
    }

    function _debit(bytes32 id, address recipient, uint8 purpose, uint32 rho) internal returns (address) {
        _requireInForce(id);
        Standing storage standing = _standings[id];
        require(block.timestamp <= standing.expiry, Expired(standing.expiry));
        require(rho > 0 && standing.recipients[recipient] && (standing.purposes >> purpose) & 1 == 1, NotCovered(id));
        require(rho <= standing.left, ReserveSpent(standing.left, rho));
        standing.left -= rho;
        return standing.owner;
    }

    /// @dev Also reverts once any of its datasets has been withdrawn, or retired by an erasure.
    function _requireInForce(bytes32 id) internal view {
        Standing storage standing = _standings[id];
        require(
            standing.owner != address(0) && !standing.revoked
                && standing.suspensions == _members.suspensions(standing.owner),
            NotInForce(id)
        );
        for (uint256 i; i < standing.seals.length; ++i) {
            (bytes32 dataset, uint32 version) = _datasets.sealedVersion(standing.seals[i]);
            _datasets.ownerOf(dataset, version);
        }
    }

    function _sealOf(bytes32 id, bytes32 dataset) internal view returns (bytes32) {
        return _standings[id].sealOf[dataset];
    }

    function _isListSize(uint256 length) private pure returns (bool) {
        return 0 < length && length <= MAX_DATASETS;
    }
}
