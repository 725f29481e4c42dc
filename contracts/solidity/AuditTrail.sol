// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

/// @title The consortium's one history
/// @notice Numbers every event and folds it into a running hash. Recomputing that hash from the
/// logs proves that no event is missing or changed.
contract AuditTrail {
    address[] private _writers;
    uint64 private _count;
    bytes32 private _head;

    /// @notice Something happened. `data` is ABI-encoded, in a layout that `kind` fixes.
    event Recorded(
        uint64 indexed number,
        bytes32 indexed kind,
        bytes32 indexed subject,
        address actor,
        uint64 time,
        bytes data,
        bytes32 head
    );

    /// @notice Only the consortium's contracts write to the trail.
    error NotAWriter(address caller);

    /// @param writers_ Members, Datasets, Studies and Access, at the addresses that they are about to get.
    constructor(address[] memory writers_) {
        _writers = writers_;
        _head = keccak256(abi.encode(block.chainid, address(this), writers_));
    }

    /// @notice Append an event.
    function record(bytes32 kind, bytes32 subject, address actor, bytes calldata data) external {
        require(_isWriter(msg.sender), NotAWriter(msg.sender));
        uint64 number = ++_count;
        uint64 time = uint64(block.timestamp);
        _head = keccak256(abi.encode(_head, number, kind, subject, actor, time, keccak256(data)));
        emit Recorded(number, kind, subject, actor, time, data, _head);
    }

    /// @notice The number of events so far, and the hash of them all.
    function tip() external view returns (uint64 count, bytes32 head) {
        return (_count, _head);
    }

    /// @notice The contracts that write here. The list never changes.
    function writers() external view returns (address[] memory) {
        return _writers;
    }

    function _isWriter(address caller) private view returns (bool) {
        for (uint256 i; i < _writers.length; ++i) {
            if (_writers[i] == caller) return true;
        }
        return false;
    }
}
