// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {AuditTrail} from "./AuditTrail.sol";

/// @title Who belongs to the consortium
/// @notice A majority of the active hospitals and trustees admits, suspends and rotates keys.
/// There is no owner: the founder is the first voter and nothing more. A member is known for good
/// by its `account`. It sends transactions from `sender` and signs with `key`, and both can rotate.
contract Members {
    enum Role { None, Hospital, Trustee, Researcher }
    enum Action { Admit, Suspend, Rotate }

    struct Member {
        Role role;
        bool active;
        uint32 revision;
        uint32 suspensions;
        address sender;
        bytes32 name;
        bytes32 key;
    }

    struct Motion {
        Action action;
        address account;
        Role role;
        uint32 revision;
        uint64 expiry;
        address sender;
        bytes32 name;
        bytes32 key;
    }

    /// @notice A voter's signature on the trail's hash after `count` events.
    struct Checkpoint {
        uint64 count;
        bytes32[2] signature;
    }

    uint64 private constant MOTION_LIFETIME = 30 days;
    uint256 private constant MAX_CONTACT = 1024;

    AuditTrail private _trail;
    address[] private _voters;
    mapping(address => Member) private _members;
    mapping(bytes32 name => address) private _named;
    mapping(address sender => address account) private _accounts;
    Motion[] private _motions;
    mapping(uint256 motion => mapping(address => bool)) private _voted;
    mapping(address account => Checkpoint) private _checkpoints;

    /// @notice This address does not send for any member. It was never admitted, or has been rotated out.
    error UnknownSender(address sender);
    /// @notice This account is not an active member.
    error NotActive(address account);
    /// @notice This account is not an active hospital or trustee.
    error NotAVoter(address account);
    /// @notice This account is not an active hospital.
    error NotAHospital(address account);
    /// @notice This account is already an active member.
    error AlreadyActive(address account);
    /// @notice A member needs an account, a role, a signing key and a sender of its own, and keeps its role and name.
    error BadCard(address account);
    /// @notice A name is 1 to 32 lower-case letters, digits and hyphens.
    error BadName(bytes32 name);
    /// @notice Another member has this name.
    error NameTaken(bytes32 name);
    /// @notice The last voter cannot be suspended.
    error LastVoter(address account);
    /// @notice There is no such motion.
    error UnknownMotion(uint256 motion);
    /// @notice The motion has passed or expired, or its member has changed since it was proposed.
    error MotionClosed(uint256 motion);
    /// @notice This member has already voted for the motion.
    error AlreadyVoted(uint256 motion, address account);
    /// @notice A contact has at most 1,024 bytes.
    error ContactTooLong(uint256 length);

    constructor(AuditTrail trail, Role role, bytes32 name, bytes32 key) {
        require(_votes(role), NotAVoter(msg.sender));
        _trail = trail;
        // The founding is motion 0, which has nobody to vote on it.
        _open(msg.sender, Action.Admit, msg.sender, role, name, msg.sender, key);
        _carry(msg.sender, 0);
    }

    /// @notice Propose, and vote for, a new member or the return of a suspended one.
    function proposeAdmission(address account, Role role, bytes32 name, address sender, bytes32 key)
        external
    {
        vote(_open(voterFor(msg.sender), Action.Admit, account, role, name, sender, key));
    }

    /// @notice Propose, and vote for, a member's suspension.
    function proposeSuspension(address account) external {
        Member storage member = _members[account];
        address voter = voterFor(msg.sender);
        vote(_open(voter, Action.Suspend, account, member.role, member.name, member.sender, member.key));
    }

    /// @notice Propose, and vote for, a member's new keys.
    function proposeRotation(address account, address sender, bytes32 key) external {
        Member storage member = _members[account];
        vote(_open(voterFor(msg.sender), Action.Rotate, account, member.role, member.name, sender, key));
    }

    /// @notice Vote for a motion. It passes with the votes of most of those who can vote now.
    function vote(uint256 number) public {
        address voter = voterFor(msg.sender);
        require(number < _motions.length, UnknownMotion(number));
        Motion storage motion = _motions[number];
        require(
            motion.revision == _members[motion.account].revision && block.timestamp <= motion.expiry,
            MotionClosed(number)
        );
        require(!_voted[number][voter], AlreadyVoted(number, voter));
        _voted[number][voter] = true;
        _record("VoteCast", motion.account, voter, abi.encode(number));

        uint256 inFavour;
        for (uint256 i; i < _voters.length; ++i) {
            if (_voted[number][_voters[i]]) ++inFavour;
        }
        if (2 * inFavour > _voters.length) _carry(voter, number);
    }

    /// @notice Tell the other members how to reach and recognise the caller's node.
    function announce(bytes calldata contact) external {
        address account = memberFor(msg.sender);
        require(contact.length <= MAX_CONTACT, ContactTooLong(contact.length));
        _record("ContactAnnounced", account, account, abi.encode(contact));
    }

    /// @notice Publish the caller's newest checkpoint. It is no event, or it would outdate itself.
    function publishCheckpoint(Checkpoint calldata checkpoint) external {
        _checkpoints[voterFor(msg.sender)] = checkpoint;
    }

    /// @notice A voter's newest checkpoint. Auditors check the signature, which this contract cannot.
    function checkpointOf(address account) external view returns (Checkpoint memory) {
        return _checkpoints[account];
    }

    /// @notice The active member that an address sends for. Reverts if there is none.
    function memberFor(address sender) public view returns (address account) {
        requireActive(account = accountOf(sender));
    }

    /// @notice The active hospital or trustee that an address sends for. Reverts if there is none.
    function voterFor(address sender) public view returns (address account) {
        requireVoter(account = accountOf(sender));
    }

    /// @notice The active hospital that an address sends for. Reverts if there is none.
    function hospitalFor(address sender) external view returns (address account) {
        Member storage member = _members[account = accountOf(sender)];
        require(member.active && member.role == Role.Hospital, NotAHospital(account));
    }

    /// @notice How often a member has been suspended.
    function suspensions(address account) external view returns (uint32) {
        return _members[account].suspensions;
    }

    /// @notice Whether the account is a member, and not suspended.
    function isActive(address account) external view returns (bool) {
        return _members[account].active;
    }

    /// @notice Revert unless the account is an active member.
    function requireActive(address account) public view {
        require(_members[account].active, NotActive(account));
    }

    /// @notice Revert unless the account is an active hospital or trustee.
    function requireVoter(address account) public view {
        require(_members[account].active && _votes(_members[account].role), NotAVoter(account));
    }

    /// @notice The member, suspended or not, that an address sends for. Reverts if there is none.
    function accountOf(address sender) public view returns (address account) {
        account = _accounts[sender];
        require(account != address(0), UnknownSender(sender));
    }

    function _open(
        address voter,
        Action action,
        address account,
        Role role,
        bytes32 name,
        address sender,
        bytes32 key
    ) private returns (uint256 number) {
        number = _motions.length;
        uint64 expiry = uint64(block.timestamp) + MOTION_LIFETIME;
        _motions.push(Motion(action, account, role, _members[account].revision, expiry, sender, name, key));
        _requirePossible(_motions[number]);
        _record("MotionProposed", account, voter, abi.encode(number, action, role, name, sender, key));
    }

    function _carry(address voter, uint256 number) private {
        Motion storage motion = _motions[number];
        _requirePossible(motion);
        address account = motion.account;
        bool active = motion.action != Action.Suspend;
        Member storage was = _members[account];
        delete _accounts[was.sender];
        _accounts[motion.sender] = account;
        uint32 suspended = was.suspensions + (active ? 0 : 1);
        // The new revision closes every other motion on this member, so none can be replayed.
        _members[account] =
            Member(motion.role, active, motion.revision + 1, suspended, motion.sender, motion.name, motion.key);
        _named[motion.name] = account;
        if (_votes(motion.role) && motion.action == Action.Admit) _voters.push(account);
        if (_votes(motion.role) && motion.action == Action.Suspend) _removeVoter(account);
        _record("MotionCarried", account, voter, abi.encode(number));
    }

    function _requirePossible(Motion storage motion) private view {
        address account = motion.account;
        Member storage member = _members[account];
        if (motion.action == Action.Admit) {
            require(!member.active, AlreadyActive(account));
            require(_isName(motion.name), BadName(motion.name));
            address bearer = _named[motion.name];
            require(bearer == address(0) || bearer == account, NameTaken(motion.name));
            bool unchanged = member.role == motion.role && member.name == motion.name;
            require(member.role == Role.None || unchanged, BadCard(account));
        } else {
            requireActive(account);
        }
        require(account != address(0) && motion.role != Role.None && motion.key != 0, BadCard(account));
        address sendsFor = _accounts[motion.sender];
        require(motion.sender != address(0) && (sendsFor == address(0) || sendsFor == account), BadCard(account));
        if (motion.action == Action.Suspend && _votes(member.role)) {
            require(_voters.length > 1, LastVoter(account));
        }
    }

    function _removeVoter(address account) private {
        uint256 i;
        while (_voters[i] != account) ++i;
        _voters[i] = _voters[_voters.length - 1];
        _voters.pop();
    }

    function _record(bytes32 kind, address account, address actor, bytes memory data) private {
        _trail.record(kind, bytes32(uint256(uint160(account))), actor, data);
    }

    function _votes(Role role) private pure returns (bool) {
        return role == Role.Hospital || role == Role.Trustee;
    }

    function _isName(bytes32 name) private pure returns (bool) {
        for (bytes32 rest = name; rest != 0; rest <<= 8) {
            bytes1 letter = rest[0];
            bool alphanumeric = (letter >= "a" && letter <= "z") || (letter >= "0" && letter <= "9");
            if (!alphanumeric && letter != "-") return false;
        }
        return name != 0;
    }
}
