// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";
import {Datasets} from "./Datasets.sol";
import {Members} from "./Members.sol";

/// @title Requests for a dataset's files, their grants, and each release of keys
/// @notice A request takes the price of the moment, and its grant records that price. Payment is
/// settled off chain.
contract Access {
    enum Stage { None, Requested, Granted, Ended }

    /// @notice `cents` are hundredths of `currency`, which is an ISO 4217 code.
    struct Price {
        uint64 cents;
        bytes3 currency;
    }

    struct Grant {
        address grantee;
        Stage stage;
        uint32 suspensions;
        uint8 asked;
        uint8 released;
        uint8 confirmed;
        address owner;
        uint64 expiry;
        bytes32 dataset;
        Price price;
    }

    uint8 private constant PURPOSES = 4;
    uint8 private constant MAX_RELEASES = 100;
    uint256 private constant SIGNATURE_BYTES = 64;

    AuditTrail private _trail;
    Members private _members;
    Datasets private _datasets;
    mapping(bytes32 dataset => Price) private _prices;
    mapping(bytes32 id => Grant) private _grants;

    /// @notice Only the dataset's owner can do this.
    error NotTheOwner(address account);
    /// @notice Only the member who made the request can do this.
    error NotTheGrantee(address account);
    /// @notice A currency is three capital letters.
    error BadCurrency(bytes3 currency);
    /// @notice A request needs a new handle, a known purpose, and a dataset of another member's.
    error BadRequest();
    /// @notice The request does not exist, or has been decided.
    error NotPending(bytes32 request);
    /// @notice There is no grant: it was never given, was revoked, or ended with its grantee's suspension.
    error NotGranted(bytes32 request);
    /// @notice The grant has expired.
    error GrantExpired(uint64 expiry);
    /// @notice A release goes asking, releasing, confirming, once each and up to 100 times a grant.
    error ReleaseOutOfTurn(uint8 number);

    constructor(AuditTrail trail, Members members, Datasets datasets) {
        (_trail, _members, _datasets) = (trail, members, datasets);
    }

    /// @notice Set what later requests for the caller's dataset will cost.
    function setPrice(bytes32 dataset, Price calldata price) external {
        address me = _members.hospitalFor(msg.sender);
        require(_datasets.latestOwner(dataset) == me, NotTheOwner(me));
        for (uint256 i; i < 3; ++i) {
            require(price.currency[i] >= "A" && price.currency[i] <= "Z", BadCurrency(price.currency));
        }
        _prices[dataset] = price;
        _trail.record("PriceSet", dataset, me, abi.encode(price));
    }

    /// @notice Ask for a dataset's files. `document` is the CID of the reason, and of what is wanted.
    function request(bytes32 handle, bytes32 dataset, uint8 purpose, bytes32 document) external {
        address me = _members.memberFor(msg.sender);
        bytes32 id = keccak256(abi.encode(me, handle));
        Grant storage record = _grants[id];
        address owner = _datasets.latestOwner(dataset);
        require(record.stage == Stage.None && purpose < PURPOSES && owner != me, BadRequest());
        (record.grantee, record.stage, record.suspensions) = (me, Stage.Requested, _members.suspensions(me));
        (record.owner, record.dataset, record.price) = (owner, dataset, _prices[dataset]);
        _trail.record("AccessRequested", id, me, abi.encode(dataset, purpose, document, record.price));
    }

    /// @notice Grant a request. `commitment` is a salted hash of the patients, and of who approved.
    function grant(bytes32 id, uint32 version, uint64 expiry, bytes32 commitment) external {
        (Grant storage record, address me) = _owned(id);
        require(record.stage == Stage.Requested, NotPending(id));
        (record.stage, record.expiry) = (Stage.Granted, expiry);
        _requireInForce(id, record);
        _datasets.ownerOf(record.dataset, version);
        _trail.record("AccessGranted", id, me, abi.encode(version, expiry, commitment, record.price));
    }

    /// @notice Refuse a request.
    function refuse(bytes32 id) external {
        (Grant storage record, address me) = _owned(id);
        require(record.stage == Stage.Requested, NotPending(id));
        record.stage = Stage.Ended;
        _trail.record("AccessRefused", id, me, "");
    }

    /// @notice Stop further releases. What has been fetched cannot be recalled.
    function revoke(bytes32 id) external {
        (Grant storage record, address me) = _owned(id);
        require(record.stage == Stage.Granted, NotGranted(id));
        record.stage = Stage.Ended;
        _trail.record("AccessRevoked", id, me, "");
    }

    /// @notice Ask for the next release, to this signed one-time key.
    function askRelease(bytes32 id, uint8 number, bytes32 key, bytes calldata signature) external {
        (Grant storage record, address me) = _granted(id);
        _requireInForce(id, record);
        require(
            number == record.asked + 1 && number <= MAX_RELEASES && signature.length == SIGNATURE_BYTES,
            ReleaseOutOfTurn(number)
        );
        record.asked = number;
        _trail.record("ReleaseAsked", id, me, abi.encode(number, key, signature));
    }

    /// @notice Publish the CID of the signed envelope that holds the files' keys.
    function release(bytes32 id, uint8 number, uint32 version, bytes32 envelope) external {
        (Grant storage record, address me) = _owned(id);
        _requireInForce(id, record);
        _datasets.ownerOf(record.dataset, version);
        require(number == record.asked && number > record.released, ReleaseOutOfTurn(number));
        record.released = number;
        _trail.record("KeysReleased", id, me, abi.encode(number, version, envelope));
    }

    /// @notice Say that the caller has the files, and has destroyed its one-time key.
    function confirmRelease(bytes32 id, uint8 number) external {
        (Grant storage record, address me) = _granted(id);
        require(number == record.released && number > record.confirmed, ReleaseOutOfTurn(number));
        record.confirmed = number;
        _trail.record("ReleaseConfirmed", id, me, abi.encode(number));
    }

    function _requireInForce(bytes32 id, Grant storage record) private view {
        require(
            record.stage == Stage.Granted && record.suspensions == _members.suspensions(record.grantee),
            NotGranted(id)
        );
        require(block.timestamp <= record.expiry, GrantExpired(record.expiry));
        _datasets.latestOwner(record.dataset);
    }

    function _owned(bytes32 id) private view returns (Grant storage record, address me) {
        (record, me) = (_grants[id], _members.hospitalFor(msg.sender));
        require(record.owner == me, NotTheOwner(me));
    }

    function _granted(bytes32 id) private view returns (Grant storage record, address me) {
        (record, me) = (_grants[id], _members.memberFor(msg.sender));
        require(record.grantee == me, NotTheGrantee(me));
    }
}
