// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Members} from "./Members.sol";

/// @title Who holds each dataset's shares, and whether they have vouched for them
/// @notice A holder owes a receipt for each version. A failed challenge makes it owe one again, and
/// a seat whose holder is suspended or overdue can be taken over. None of this needs a key.
abstract contract Holdings {
    struct Dataset {
        address owner;
        uint32 latest;
        uint32 retired;
        bool withdrawn;
        address[] holders;
    }

    struct Reports {
        uint64 since;
        uint8 count;
    }

    uint64 private constant RECEIPT_GRACE = 3 days;
    /// @dev Each report makes the holder hash all its shares of the dataset.
    uint8 private constant REPORTS_PER_DAY = 12;

    AuditTrail internal _trail;
    Members internal _members;
    mapping(bytes32 id => Dataset) internal _datasets;
    mapping(bytes32 dataset => mapping(uint32 version => mapping(address holder => uint64))) private _owedSince;
    mapping(bytes32 dataset => mapping(address reporter => mapping(address holder => Reports))) private _reports;

    /// @notice This member is named twice.
    error NamedTwice(address account);
    /// @notice This member is not a holder of the version, or has already given its receipt.
    error NoReceiptOwed(address account);
    /// @notice Only the latest version of a dataset is challenged or given new holders.
    error NotTheLatest(bytes32 dataset, uint32 version);
    /// @notice This member is not a holder of the dataset.
    error NotAHolder(address account);
    /// @notice This holder already owes a receipt.
    error ReceiptOwed(address account);
    /// @notice A member can report one holder of a dataset 12 times in a day. Wait, or have the owner replace the holder.
    error ReportedTooOften(address holder);
    /// @notice Only the owner replaces a holder at will. Another member can take the seat of one that is suspended, or three days late.
    error SeatNotVacant(address holder);

    constructor(AuditTrail trail, Members members) {
        (_trail, _members) = (trail, members);
    }

    /// @notice Say that the caller has stored its shares of a version.
    function giveReceipt(bytes32 dataset, uint32 version) external {
        address me = _members.voterFor(msg.sender);
        require(_owedSince[dataset][version][me] != 0, NoReceiptOwed(me));
        delete _owedSince[dataset][version][me];
        _trail.record("ReceiptGiven", dataset, me, abi.encode(version));
    }

    /// @notice Say, as the owner or a holder, that a holder failed to produce one of its shares.
    function reportLoss(bytes32 dataset, uint32 version, address holder) external {
        address me = _members.voterFor(msg.sender);
        Dataset storage record = _latest(dataset, version);
        if (record.owner != me) _seatOf(record, me);
        _seatOf(record, holder);
        require(_owedSince[dataset][version][holder] == 0, ReceiptOwed(holder));
        Reports storage reports = _reports[dataset][me][holder];
        if (block.timestamp > reports.since + 1 days) (reports.since, reports.count) = (uint64(block.timestamp), 0);
        require(reports.count < REPORTS_PER_DAY, ReportedTooOften(holder));
        ++reports.count;
        _owedSince[dataset][version][holder] = uint64(block.timestamp);
        _trail.record("LossReported", dataset, me, abi.encode(version, holder));
    }

    /// @notice Give a holder's seat to a successor, who then owes a receipt.
    function replaceHolder(bytes32 dataset, uint32 version, address holder, address successor) external {
        address me = _members.voterFor(msg.sender);
        Dataset storage record = _latest(dataset, version);
        uint256 seat = _seatOf(record, holder);
        uint64 since = _owedSince[dataset][version][holder];
        bool vacant = !_members.isActive(holder) || (since != 0 && block.timestamp > since + RECEIPT_GRACE);
        require(record.owner == me || (vacant && successor == me), SeatNotVacant(holder));
        for (uint256 i; i < record.holders.length; ++i) {
            require(record.holders[i] != successor, NamedTwice(successor));
        }
        delete _owedSince[dataset][version][holder];
        record.holders[seat] = successor;
        _expectReceipt(dataset, version, successor);
        _trail.record("HolderReplaced", dataset, me, abi.encode(version, holder, successor));
    }

    function _expectReceipt(bytes32 dataset, uint32 version, address holder) internal {
        _members.requireVoter(holder);
        require(_owedSince[dataset][version][holder] == 0, NamedTwice(holder));
        _owedSince[dataset][version][holder] = uint64(block.timestamp);
    }

    function _latest(bytes32 dataset, uint32 version) private view returns (Dataset storage record) {
        record = _datasets[dataset];
        require(version != 0 && version == record.latest, NotTheLatest(dataset, version));
    }

    function _seatOf(Dataset storage record, address holder) private view returns (uint256) {
        for (uint256 i; i < record.holders.length; ++i) {
            if (record.holders[i] == holder) return i;
        }
        revert NotAHolder(holder);
    }
}
