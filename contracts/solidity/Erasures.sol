// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Holdings} from "./Holdings.sol";

/// @title Notices that a patient has been erased, and who has acted on them
/// @notice A notice has a random handle, and says nothing of the patient. It retires dataset
/// versions for good. A suspended member can still give one, and acknowledge one.
abstract contract Erasures is Holdings {
    uint256 private constant MAX_DATASETS = 256;

    mapping(bytes32 erasure => bool) private _noticed;
    mapping(bytes32 erasure => mapping(address account => bool)) private _acknowledged;

    /// @notice This erasure has already been noticed.
    error ErasureExists(bytes32 erasure);
    /// @notice An erasure names up to 256 datasets of the caller's, and for each a version that exists.
    error BadErasure();
    /// @notice There is no such erasure, or this member has already acknowledged it.
    error NothingToAcknowledge(bytes32 erasure);

    /// @notice Retire each of these datasets up to and including the version given for it.
    function noticeErasure(bytes32 handle, bytes32[] calldata datasets, uint32[] calldata versions) external {
        address me = _members.accountOf(msg.sender);
        bytes32 id = keccak256(abi.encode(me, handle));
        require(!_noticed[id], ErasureExists(id));
        require(datasets.length == versions.length && datasets.length <= MAX_DATASETS, BadErasure());
        _noticed[id] = true;
        for (uint256 i; i < datasets.length; ++i) {
            Dataset storage record = _datasets[datasets[i]];
            require(record.owner == me && 0 < versions[i] && versions[i] <= record.latest, BadErasure());
            if (versions[i] > record.retired) record.retired = versions[i];
        }
        _trail.record("ErasureNoticed", id, me, abi.encode(datasets, versions));
    }

    /// @notice Say that the caller has deleted the shares, rows and keys that it had of those versions.
    function acknowledgeErasure(bytes32 id) external {
        address me = _members.accountOf(msg.sender);
        require(_noticed[id] && !_acknowledged[id][me], NothingToAcknowledge(id));
        _acknowledged[id][me] = true;
        _trail.record("ErasureAcknowledged", id, me, "");
    }
}
